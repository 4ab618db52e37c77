"""`stemd eval` against mir_eval's bss_eval_images."""

import json
import os
import subprocess

import mir_eval
import numpy as np
import pytest
import scipy.signal
import soundfile

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
RATE = 16000
LENGTH = 3 * RATE


def coloured_noise(rng):
    noise = scipy.signal.lfilter([1], [1, -rng.uniform(0.5, 0.99)], rng.standard_normal(LENGTH))
    return 0.1 * noise / noise.std() * np.sin(np.arange(LENGTH) * rng.uniform(2e-4, 1e-3)) ** 2


def in_a_room(rng, channels):
    responses = rng.standard_normal((1500, channels)) * np.exp(-np.arange(1500) / 300)[:, None]
    return scipy.signal.fftconvolve(coloured_noise(rng)[:, None], responses / 12, axes=0)[:LENGTH]


def low_passed(rng, channels):
    """As a lossy codec leaves it: nothing but 16-bit rounding in the top of the band."""
    image = scipy.signal.sosfilt(
        scipy.signal.butter(16, 0.6, output="sos"), in_a_room(rng, channels), axis=0
    )
    return np.round(image * 32768) / 32768


def panned(rng, channels):
    """Identical channels, whose normal equations are singular."""
    return np.tile(coloured_noise(rng)[:, None], channels)


@pytest.mark.parametrize(
    ("image", "sources", "channels", "error"),
    [
        (in_a_room, 2, 1, 0.3),
        (in_a_room, 2, 2, 0.3),
        (in_a_room, 2, 2, 0.003),
        (in_a_room, 3, 1, 1.0),
        (low_passed, 2, 2, 0.1),
        (panned, 2, 2, 0.3),
    ],
)
def test_agrees_with_mir_eval_to_a_hundredth_of_a_decibel(
    tmp_path, image, sources, channels, error
):
    rng = np.random.default_rng(sources * 10 + channels)
    truth = np.array([image(rng, channels) for _ in range(sources)], dtype=np.float32)
    faults = [
        0.5 * np.roll(source, 3, axis=0)
        + 0.4 * truth.sum(axis=0)
        + 0.02 * rng.standard_normal(source.shape)
        for source in truth
    ]
    estimates = np.roll(truth + error * np.array(faults), 1, axis=0).astype(np.float32)
    for folder, signals in (("truth", truth), ("found", estimates)):
        (tmp_path / folder).mkdir()
        for k, signal in enumerate(signals):
            soundfile.write(tmp_path / folder / f"{folder}{k}.wav", signal, RATE, "FLOAT")

    command = [os.environ["STEMD_BINARY"], "eval", tmp_path / "truth", tmp_path / "found", "--json"]
    ours = json.loads(subprocess.check_output(command))["sources"]
    *theirs, order = mir_eval.separation.bss_eval_images(
        truth.astype(float), estimates.astype(float)
    )

    assert [row["estimate"][-5] for row in ours] == [str(k) for k in order]
    for key, expected in zip(("sdr", "isr", "sir", "sar"), theirs, strict=True):
        assert [row[key] for row in ours] == pytest.approx(expected, abs=0.01), key

"""`stemd eval`, against BSS Eval's definition solved by plain least squares."""

import json
import os
import subprocess

import numpy as np
import pytest
import scipy.linalg
import soundfile

RATE = 8000
TAPS = 512


def evaluate(*arguments):
    command = [os.environ["STEMD_BINARY"], "eval", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def scores(*arguments):
    done = evaluate(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def save(folder, rate=RATE, **signals):
    folder.mkdir(exist_ok=True)
    for name, signal in signals.items():
        soundfile.write(folder / f"{name}.wav", signal, rate, "FLOAT")
    return folder


def noises(count, length=4000, channels=1):
    return 0.1 * np.random.default_rng(0).standard_normal((count, length, channels))


def decibels(wanted, unwanted):
    return 10 * np.log10(np.sum(wanted**2) / np.sum(unwanted**2))


def pad(signal):
    return np.pad(signal, ((0, TAPS - 1), (0, 0)))


def project(estimate, rows):
    delays = np.hstack([scipy.linalg.convolution_matrix(row, TAPS) for row in rows])
    return delays @ np.linalg.solve(delays.T @ delays, delays.T @ pad(estimate))


@pytest.mark.parametrize("identical_channels", [False, True])
def test_criteria_follow_their_definition(tmp_path, identical_channels):
    a, b, hiss = noises(3, length=3100, channels=2)
    a = np.cumsum(a, axis=0) / 30
    a[:, 1] = a[:, 0] if identical_channels else a[:, 1]
    b[:, 1] = 0
    found = 0.9 * a + 0.2 * np.roll(a, 40, axis=0)[:, ::-1] + 0.3 * b + 0.1 * hiss
    row = scores(save(tmp_path / "r", a=a, b=b), save(tmp_path / "e", a=found, b=b))["sources"][0]

    own = list(a.T[: 1 if identical_channels else 2])
    on_own, on_all = project(found, own), project(found, [*own, b[:, 0]])
    assert row["sdr"] == pytest.approx(decibels(a, found - a), abs=1e-3)
    assert row["isr"] == pytest.approx(decibels(a, on_own - pad(a)), abs=1e-3)
    assert row["sir"] == pytest.approx(decibels(on_own, on_all - on_own), abs=1e-3)
    assert row["sar"] == pytest.approx(decibels(on_all, pad(found) - on_all), abs=1e-3)
    assert row["sdr_improvement"] == pytest.approx(row["sdr"] - decibels(a, b), abs=1e-3)


def test_pairs_by_name_else_by_sir(tmp_path):
    a, b, c = noises(3)
    truth = save(tmp_path / "truth", bass=a, vocals=b)
    swapped = save(tmp_path / "swapped", Bass=b + 0.1 * a, vocals=a + 0.1 * b)
    unnamed = save(tmp_path / "unnamed", residual=0 * c, source1=b + 0.1 * a, source2=a + 0.1 * b)

    assert scores(truth, swapped)["mean"]["sdr"] < 0
    assert scores(truth, swapped, "--pair", "sir")["mean"]["sdr"] == pytest.approx(20, abs=0.01)
    report = scores(truth, unnamed)
    assert report["paired_by"] == "sir"
    assert [row["estimate"][-11:] for row in report["sources"]] == ["source2.wav", "source1.wav"]


def test_a_mixture_among_the_references_is_the_baseline(tmp_path):
    a, b, hiss = noises(3)
    truth = save(tmp_path / "truth", a=a, b=b, mixture=a + b + hiss)
    (truth / "notes.txt").write_text("not audio")
    found = save(tmp_path / "found", a=a + 0.1 * b, b=b)
    row = scores(truth, found)["sources"][0]
    assert row["sdr_improvement"] == pytest.approx(decibels(b + hiss, 0.1 * b), abs=1e-3)


def test_a_perfect_lone_estimate_reads_100_db(tmp_path):
    file = save(tmp_path, a=noises(1)[0]) / "a.wav"
    assert evaluate(file, file).stdout.splitlines()[1].split()[:5] == [*["100.00"] * 4, "-"]
    assert scores("-r", file, "-e", file)["mean"]["sdr_improvement"] is None


@pytest.mark.parametrize(
    ("estimate", "rate", "message"),
    [
        (np.zeros((4000, 1)), RATE, "found/a.wav is silent"),
        (noises(1, length=3072)[0], RATE, "found/a.wav ends after 3072 samples"),
        (noises(1, length=4001)[0], RATE, "truth/a.wav ends after 4000 samples"),
        (noises(1, channels=2)[0], RATE, "channel counts differ"),
        (noises(1)[0], 16000, "sample rates differ"),
    ],
)
def test_files_that_cannot_be_compared_are_named(tmp_path, estimate, rate, message):
    truth = save(tmp_path / "truth", a=noises(1)[0])
    done = evaluate(truth, save(tmp_path / "found", rate, a=estimate))
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


def test_missing_estimates_are_refused(tmp_path):
    a, b = noises(2)
    truth = save(tmp_path / "truth", a=a, b=b)
    assert "each reference needs an estimate" in evaluate(truth, truth / "a.wav").stderr
    assert "holds no stems" in evaluate(truth, save(tmp_path / "empty")).stderr
    assert evaluate(truth).returncode == 2

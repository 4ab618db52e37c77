"""Inputs for the benchmarks, made from the demo recording and from simulated talkers."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from harness import ROOT
from rooms import RATE, close_microphones, talker
from scipy.signal import resample_poly

SCRATCH = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, SCRATCH)


@cache
def recording(kind: str, seconds: float, rate: int, channels: int = 2) -> Path:
    """A 16-bit WAV file. `kind` is duo, song or talkers; only the last takes `channels`."""
    if kind == "talkers":
        random = np.random.default_rng(0)
        dry = [talker(random, min(seconds, 50)) for _ in range(channels)]
        # They sit in a row, so that bleed falls with distance.
        seats = np.arange(channels)
        distances = np.maximum(np.abs(seats[:, None] - seats), 1)
        samples = (close_microphones(random, dry) / distances[:, None]).sum(axis=0)
        source_rate = RATE
    else:
        samples, source_rate = soundfile.read(ROOT / "demo" / "duo.flac")
    if kind == "song":
        samples = samples[:, :1] * [1, 1] + np.roll(samples[:, 1:], source_rate, 0) * [0.8, 0.3]
    samples = resample_poly(samples, rate, source_rate, axis=0)
    samples += 1e-4 * np.random.default_rng(1).standard_normal(samples.shape)
    samples = (23000 * samples / np.abs(samples).max()).astype(np.int16)
    path = SCRATCH / f"{kind}-{seconds}-{rate}-{channels}.wav"
    soundfile.write(path, np.resize(samples, (int(seconds * rate), channels)), rate, "PCM_16")
    return path


def file_per_microphone(path: Path) -> list[Path]:
    samples, rate = soundfile.read(path, dtype="int16")
    paths = [path.with_suffix(f".{channel}.wav") for channel in range(samples.shape[1])]
    for track, channel in zip(paths, samples.T, strict=True):
        soundfile.write(track, channel, rate)
    return paths

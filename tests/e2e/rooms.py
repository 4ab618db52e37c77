"""Simulated talkers in simulated rooms, for tests that score a separation."""

import json

import numpy as np
import soundfile
from harness import as_flags, run
from scipy.signal import fftconvolve, lfilter

RATE = 8000


def talker(random, seconds):
    """Syllables of buzz and hiss, each with its own pitch and formant, with pauses between."""
    syllables = []
    while sum(map(len, syllables)) < seconds * RATE:
        length = int(random.uniform(0.12, 0.3) * RATE)
        cycles = np.cumsum(np.linspace(*random.uniform(90, 240, 2), length)) / RATE
        source = np.diff(np.floor(cycles), prepend=0) + 0.05 * random.standard_normal(length)
        formant = np.cos(2 * np.pi * random.uniform(300, 2500) / RATE)
        sound = lfilter([1], [1, -1.6 * formant, 0.64], source - source.mean())
        syllables += [sound * np.hanning(length), np.zeros(int(random.exponential(0.12) * RATE))]
    return 0.1 * np.concatenate(syllables)[: int(seconds * RATE)]


def shaker(random, seconds):
    hits = np.exp(-(np.arange(seconds * RATE) % 1900) / 400)
    return 0.03 * hits * np.diff(random.standard_normal(seconds * RATE + 1))


def write_solos(folder):
    """Training data for a model of the stems buzz and shaker."""
    random = np.random.default_rng(0)
    for name, play in {"buzz": talker, "shaker": shaker}.items():
        (folder / name).mkdir(exist_ok=True)
        soundfile.write(folder / name / "take [1].wav", play(random, 20), RATE)


def close_microphones(random, dry):
    """Each talker at each microphone: loudest at their own, and with a quarter second of echo."""
    images = []
    for number, samples in enumerate(dry):
        decay = np.exp(-np.arange(RATE // 4) / (0.036 * RATE))
        responses = 0.02 * random.standard_normal((len(decay), len(dry))) * decay[:, None]
        responses[30] += 0.3
        responses[[4, 30], number] += [1, -0.3]
        images.append(fftconvolve(samples[:, None], responses, axes=0)[: len(samples)])
    return np.array(images)


def sdr(truth, estimate):
    return 10 * np.log10(np.sum(truth**2) / np.sum((truth - estimate[: len(truth)]) ** 2))


def separate(folder, recordings, rate=RATE, env=None, **options):
    """Returns result.json and the stems by name. `rate` may be one for each recording."""
    paths = [folder / f"in{number}.wav" for number in range(len(recordings))]
    for path, samples, own in zip(paths, recordings, np.resize(rate, len(paths)), strict=True):
        soundfile.write(path, samples, own, "FLOAT")
    done = run("separate", *paths, "-o", folder / "out", *as_flags(options), env=env)
    assert done.returncode == 0, done.stderr
    result = json.loads((folder / "out" / "result.json").read_text())
    stems = {s["name"]: soundfile.read(folder / "out" / s["file"])[0] for s in result["stems"]}
    return result, stems


def buzz_improvement(folder, **options):
    """The SDR improvement, in dB, that such a model gives on audio that it has not heard."""
    random = np.random.default_rng(1)
    images = close_microphones(random, [shaker(random, 10), talker(random, 10)])
    mix = images.sum(axis=0)
    _, stems = separate(folder, [mix], preset="paper", **options)
    return sdr(images[1], stems["buzz"]) - sdr(images[1], mix)


def warnings_of(result):
    return {warning["code"]: warning["message"] for warning in result["warnings"]}

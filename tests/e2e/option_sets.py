"""Seeded jobs from all over the option space, with few iterations so that they end soon."""

import random

from harness import mixture, to_wav

NETWORK = ("auto", "idlma", "duong", "wiener")
METHODS = (*NETWORK, "auxiva", "ilrma", "mnmf", "fastmnmf", "imm", "cacgmm")


def draw_audio(chance, method, size):
    """`size` bounds the samples of a stem times the channels, which the work grows with."""
    while True:
        rate = chance.choice([8000, 16000, 44100, 48000, 96000, 192000])
        channels = chance.choice([1, 2, 2, 2, 3, 4, 6, 8])
        seconds = chance.choice([0.5, 3, 8, 15, 30, 55, 110])
        suits = channels > 1 or method in ("auto", "wiener", "imm")
        if suits and rate * seconds * channels**2 <= size:
            return {"rate": rate, "channels": channels, "seconds": seconds}


def draw_options(chance, method, channels):
    options = {"method": method, "preset": chance.choice(["best", "best", "paper"])}
    if method != "wiener":
        options["iterations"] = chance.choice([1, 2])
        if chance.random() < 0.5:
            options["window_ms"] = window = round(2 ** chance.uniform(3, 13))
            if chance.random() < 0.6:
                options["hop_ms"] = window / chance.choice([2, 4, 8, 16])
    if method in ("ilrma", "mnmf", "fastmnmf", "imm") and chance.random() < 0.5:
        options["bases"] = chance.choice([1, 32, 128])
    if method in ("mnmf", "fastmnmf", "cacgmm") and chance.random() < 0.6:
        options["sources"] = chance.randint(2, 8)
    elif method in NETWORK and chance.random() < 0.6:
        most = channels if method == "idlma" else 4
        options["stems"] = ",".join(["vocals", "drums", "bass", "other"][:most])
    elif method == "imm" and chance.random() < 0.4:
        options |= {"min_f0": 25, "max_f0": 3500}
    return options


def draw(seed, size):
    """Returns the audio's shape, the options, and whether each channel is a file of its own."""
    chance = random.Random(seed)
    method = METHODS[seed % len(METHODS)]
    shape = draw_audio(chance, method, size)
    options = draw_options(chance, method, shape["channels"])
    as_tracks = method not in ("imm", "wiener") and "sources" not in options
    return shape, options, as_tracks and shape["channels"] > 1 and chance.random() < 0.3


def files_of(shape, as_tracks):
    samples = mixture(**shape)
    return [to_wav(part, shape["rate"]) for part in (samples.T if as_tracks else [samples])]

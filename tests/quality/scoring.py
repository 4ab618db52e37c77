"""Scenes and checks that the quality tests share.

A score is the mean over stems of the gain in signal-to-distortion ratio over the untouched mixture.
Each floor is 1 dB under what the case scores. Raise it when the score rises; the run prints them.
"""

import itertools

import numpy as np
from acoustics import CENTRE, Room, around
from rooms import sdr, separate
from sources import instrument, talker

SWAY = 0.025  # metres: an ordinary head


def mixed(images, noise_db=-45):
    mix = np.sum(images, axis=0)
    tone = np.random.default_rng(0).standard_normal(mix.shape) * mix.std() * 10 ** (noise_db / 20)
    scale = 0.5 / np.abs(mix).max()
    return scale * (mix + tone), scale * np.array(images), scale * tone


def on_an_array(voices, rate, microphones, sway=0.0, t60=0.3):
    line = [CENTRE + [0.16 * m, 0, 0] for m in range(microphones)]
    room, angles = Room(t60, line, rate), np.linspace(35, 145, len(voices))
    return [room.record(dry, around(angles[n], 1.1), sway, n) for n, dry in enumerate(voices)]


def on_close_microphones(voices, rate, sway=0.0, radius=0.7, distance=0.15):
    angles = [20 + 360 * n / len(voices) for n in range(len(voices))]
    room = Room(0.3, [around(angle, radius - distance) for angle in angles], rate)
    return [room.record(dry, around(angles[n], radius), sway, n) for n, dry in enumerate(voices)]


def check(gains, floor):
    print(f" {np.mean(gains):.2f} dB, from {np.round(gains, 1)}", end=" ")
    assert np.mean(gains) > floor


def check_images(folder, images, rate, floor, method, names=None, **options):
    """Named stems are matched by name, and others by best fit."""
    mix, images, _ = mixed(images)
    result, stems = separate(folder, [mix], rate, stems=names and ",".join(names), **options)
    assert result["method"] == method
    orders = [names] if names else itertools.permutations(stems, len(images))
    gains = [
        [
            sdr(image, stems[name]) - sdr(image, mix)
            for image, name in zip(images, order, strict=True)
        ]
        for order in orders
    ]
    check(max(gains, key=sum), floor)


def check_tracks(folder, images, rate, floor):
    """Track k should be source k at microphone k, with that microphone's room tone."""
    mix, images, tone = mixed(images)
    _, stems = separate(folder, mix.T, rate)
    wanted = [(image + tone)[:, k] for k, image in enumerate(images)]
    rows = zip(wanted, stems.values(), mix.T, strict=True)
    gains = [sdr(truth, stem) - sdr(truth, heard) for truth, stem, heard in rows]
    check(gains, floor)
    assert min(gains) > -0.5


def talkers(count, rate, seconds):
    return [talker(number, rate, seconds) for number in range(count)]


def band(names, rate, seconds):
    return [instrument(name, rate, seconds) for name in names]

"""Sources in a rectangular room, by the image method (Allen and Berkley, 1979). Metres, seconds.

This shares no code with the simulator that stemd trains on, so it also checks that a model has not
merely learnt that one.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

SIZE = np.array([5.2, 4.1, 2.7])
CENTRE = np.array([2.5, 1.9, 1.2])
SOUND_SPEED = 343.0
OVERSAMPLING = 4  # for delays that fall between samples
POSE_SECONDS = 0.08


def around(degrees, distance):
    angle = np.radians(degrees)
    return CENTRE + distance * np.array([np.cos(angle), np.sin(angle), 0.1])


@dataclass
class Room:
    t60: float
    microphones: list
    rate: int

    def __post_init__(self):
        reach = self.t60 * SOUND_SPEED * 0.8
        cells = np.array(
            list(itertools.product(*(range(-n, n + 1) for n in map(int, reach / SIZE))))
        )
        self.cells = cells[np.linalg.norm(cells * SIZE, axis=1) < reach]
        surface = 2 * SIZE @ np.roll(SIZE, 1)
        bounces = np.abs(self.cells).sum(axis=1)
        # Random signs stand in for walls that are not flat, and stop the bass from piling up.
        signs = np.random.default_rng(0).choice([-1, 1], len(bounces)) ** (bounces > 1)
        self.gains = signs * np.exp(-0.0805 * SIZE.prod() / (surface * self.t60) * bounces)
        self.taps = int((self.t60 + 0.05) * self.rate)

    def responses(self, place):
        images = self.cells * SIZE + np.where(self.cells % 2, SIZE - place, place)
        distances = np.linalg.norm(images - np.array(self.microphones)[:, None], axis=2)
        delays = np.round(distances / SOUND_SPEED * self.rate * OVERSAMPLING).astype(int)
        size = self.taps * OVERSAMPLING
        fine = [
            np.bincount(d, g, size) for d, g in zip(delays, self.gains / distances, strict=True)
        ]
        return fft.irfft(fft.rfft(fine)[:, : self.taps // 2 + 1]).T

    def record(self, dry, place, sway=0.0, seed=0):
        """A source at every microphone. `sway` is the deviation of its place along each axis."""
        if not sway:
            return signal.oaconvolve(dry[:, None], self.responses(place), axes=0)[: len(dry)]
        random, hop = np.random.default_rng(seed), int(POSE_SECONDS * self.rate)
        hertz, phases = random.uniform(0.05, 0.3, (2, 3)), random.uniform(0, 7, (2, 3))
        padded = np.pad(dry, (hop, 2 * hop))
        heard = np.zeros((len(padded) + self.taps, len(self.microphones)))
        for start in range(0, len(dry) + hop, hop):
            piece = padded[start : start + 2 * hop] * signal.get_window("hann", 2 * hop)
            if piece.any():
                shift = sway * np.sin(2 * np.pi * hertz * start / self.rate + phases).sum(axis=0)
                part = signal.fftconvolve(piece[:, None], self.responses(place + shift), axes=0)
                heard[start : start + len(part)] += part
        return heard[hop : hop + len(dry)]


def taking_turns(voices, rate):
    """Turns of about four seconds that overlap a little, each with an interjection."""
    random, time = np.random.default_rng(1), np.arange(len(voices[0])) / rate
    gates, now, turn = np.zeros((len(voices), len(time))), 0.0, 0
    while now < time[-1]:
        end, aside = now + random.uniform(2.5, 6), now + 1.2
        for who, start, stop in [(turn, now, end), (turn + 1, aside, aside + 0.7)]:
            gates[who % len(voices)] += np.clip(np.minimum(time - start, stop - time) / 0.02, 0, 1)
        now, turn = end + random.uniform(-0.7, 0.3), turn + 1
    return list(np.array(voices) * gates.clip(max=1))

#!/usr/bin/python3
"""Makes duo.flac: a reader and a drum kit in a simulated room, on two microphones.

apt-get install pocketsphinx-testdata avldrums.lv2-soundfont fluidsynth python3-scipy \
    python3-soundfile
demo/make_demo.py demo/duo.flac
"""

import argparse
import itertools
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

RATE = 16000
SECONDS = 15
READING = "usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-{}.wav"
SENTENCES = ("0880", "0890", "0920")
DRUM_KIT = "usr/share/sounds/sf2/Black_Pearl_4_LV2.sf2"

# Metres. The microphones are 15 cm apart, and each source is about 1.2 m away.
ROOM = np.array([5.2, 4.1, 2.7])
MICROPHONES = np.array([[2.425, 1.6, 1.3], [2.575, 1.6, 1.3]])
POSITIONS = {"vocals": np.array([1.75, 2.5, 1.5]), "drums": np.array([3.35, 2.5, 1.0])}
T60 = 0.25
SPEED_OF_SOUND = 343.0

KICK, SNARE, HI_HAT, LOW_TOM, HIGH_TOM, CRASH = 36, 38, 42, 41, 45, 49
# One bar in sixteenth notes; a digit is a stroke's strength.
GROOVE = {KICK: "9......68.6.....", SNARE: "....9....3..9..3", HI_HAT: "8.5.7.5.8.5.7.5."}
FILL = {
    KICK: "9......68.......",
    SNARE: "....9...76......",
    HI_HAT: "8.5.7.5.........",
    HIGH_TOM: "..........877...",
    LOW_TOM: ".............889",
}
BARS = [GROOVE, GROOVE, GROOVE, FILL, GROOVE | {CRASH: "6"}, GROOVE]
BEATS_PER_MINUTE = 100


def drum_midi() -> bytes:
    """A MIDI file whose tick is a sixteenth note."""
    track = b"\x00\xff\x51\x03" + (60_000_000 // BEATS_PER_MINUTE).to_bytes(3, "big")
    wait = 0
    for bar, step in itertools.product(BARS, range(16)):
        for note, strokes in bar.items():
            if strokes[step : step + 1].isdigit():
                track += bytes([wait, 0x90, note, 13 * int(strokes[step])])
                wait = 0
        wait += 1
    track += b"\x10\xff\x2f\x00"
    return struct.pack(">4sIHHH4sI", b"MThd", 6, 0, 1, 4, b"MTrk", len(track)) + track


def play_drums(root: Path) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        midi, wav = Path(folder, "drums.mid"), Path(folder, "drums.wav")
        midi.write_bytes(drum_midi())
        options = ["-niq", "-R0", "-C0", "-r48000", "-Ofloat", f"-F{wav}"]
        subprocess.run(["fluidsynth", *options, root / DRUM_KIT, midi], check=True)
        samples, rate = soundfile.read(wav)
    return signal.resample_poly(samples.mean(axis=1), RATE, rate)


def read_voice(root: Path) -> np.ndarray:
    sentences = [soundfile.read(root / READING.format(name))[0] for name in SENTENCES]
    return np.concatenate([np.zeros(RATE // 4), *sentences])


def room_response(source: np.ndarray, microphone: np.ndarray) -> np.ndarray:
    """The image method (Allen and Berkley, 1979), with the walls' loss from Sabine's formula."""
    surface = 2 * np.dot(ROOM, np.roll(ROOM, 1))
    reflection = np.sqrt(1 - 0.161 * ROOM.prod() / (surface * T60))
    reach = int(1.2 * T60 * SPEED_OF_SOUND / ROOM.min())
    cells = np.array(list(itertools.product(range(-reach, reach + 1), repeat=3)))
    images = cells * ROOM + np.where(cells % 2, ROOM - source, source)
    distances = np.linalg.norm(images - microphone, axis=1)
    oversampling = 32  # for delays that fall between samples
    delays = np.round(distances / SPEED_OF_SOUND * RATE * oversampling).astype(int)
    fine = np.bincount(delays, reflection ** np.abs(cells).sum(axis=1) / distances)
    response = signal.resample_poly(fine, 1, oversampling)[: int(1.2 * T60 * RATE)]
    return signal.sosfilt(signal.butter(2, 50, "highpass", fs=RATE, output="sos"), response)


def record(dry: np.ndarray, position: np.ndarray) -> np.ndarray:
    """What the microphones pick up of one source, at unit power."""
    length = SECONDS * RATE
    dry = np.pad(dry, (0, length))[:length]
    responses = np.stack([room_response(position, place) for place in MICROPHONES], axis=1)
    image = signal.fftconvolve(dry[:, None], responses, axes=0)[:length]
    image *= np.minimum(1, np.arange(length)[::-1] / (0.2 * RATE))[:, None]
    return image / image.std()


def main() -> None:
    parser = argparse.ArgumentParser(description="Makes the demo recording.")
    parser.add_argument("output", type=Path)
    parser.add_argument("--root", type=Path, default=Path("/"), help="where the packages lie")
    parser.add_argument("--sources", type=Path, help="a folder for each source's own recording")
    arguments = parser.parse_args()

    dry = {"vocals": read_voice(arguments.root), "drums": play_drums(arguments.root)}
    images = {name: record(samples, POSITIONS[name]) for name, samples in dry.items()}
    mixture = images["vocals"] + images["drums"]
    gain = 0.45 / np.abs(mixture).max()
    soundfile.write(arguments.output, gain * mixture, RATE, "PCM_16")
    for name, image in images.items() if arguments.sources else ():
        soundfile.write(arguments.sources / f"{name}.wav", gain * image, RATE, "FLOAT")


if __name__ == "__main__":
    main()

"""Dry talkers and instruments, from the Debian packages in scripts/packages/quality.apt.

The talkers are Asterisk's prompts (CC BY-SA 3.0 and CC BY 3.0) and ALSA's channel names (GPL). The
instruments are played on AVL Drumkits (CC BY-SA 3.0) and the TimGM6mb sound font (GPL).
"""

import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

SHARE = Path("/usr/share")
PROMPTS = ["en_US_f_Allison", "it_IT_m_Carlo", "fr_CA_f_June", "ru_RU_f_IvrvoiceRU"]
KIT, BAND = "Black_Pearl_4_LV2.sf2", "TimGM6mb.sf2"
# Two bars in sixteenth notes, by MIDI note; a digit is a stroke's strength.
DRUMS = {
    "kick": {36: "9......68.6.....9.....7.8......."},
    "snare": {38: "....9....3..9..3....9..........."},
    "hihat": {42: "8.5.7.5.8.5.7.5.8.5.7.5........."},
    "toms": {45: "........................877.....", 41: "...........................8879."},
}
BASS = {33: "9..7..8.........", 36: "........8..7....", 40: "..............7."}
CHORDS = {note: "7.....6.................7......." for note in (57, 60, 64)} | {
    note: "............7.....6............." for note in (55, 59, 62)
}


def fitted(samples, from_rate, rate, seconds):
    samples = np.resize(resample_poly(samples, rate, from_rate), int(seconds * rate))
    return samples / samples.std()


@cache
def talker(number, rate, seconds):
    """One of four voices, with nothing above 8 kHz."""
    path = SHARE / "asterisk/sounds" / PROMPTS[number] / "demo-instruct.g722"
    command = ["ffmpeg", "-v", "error", "-f", "g722", "-i", path, "-f", "f32le", "-"]
    decoded = subprocess.run(command, check=True, capture_output=True).stdout
    return fitted(np.frombuffer(decoded, "f4"), 16000, rate, seconds)


def full_band_talker(rate, seconds):
    paths = sorted((SHARE / "sounds/alsa").glob("*_*.wav"))
    return fitted(np.concatenate([soundfile.read(p)[0] for p in paths]), 48000, rate, seconds)


def midi_file(pattern, program, seconds):
    """A tick is a sixteenth note at 120 beats a minute. A note ends where its pitch next sounds."""
    track, wait = bytes([0, 0xC0, program]), 0
    for tick in range(int(8 * seconds)):
        for note, strokes in pattern.items():
            if (stroke := strokes[tick % len(strokes)]).isdigit():
                track += bytes([wait, 0x90, note, 13 * int(stroke) - tick * 7 % 12])
                wait = 0
        wait += 1
    track += b"\x10\xb0\x78\x00\x00\xff\x2f\x00"  # all sound off, or a held note never ends
    return struct.pack(">4sIHHH4sI", b"MThd", 6, 0, 1, 4, b"MTrk", len(track)) + track


def play(pattern, font, program, rate, seconds):
    with tempfile.TemporaryDirectory() as folder:
        midi, wav = Path(folder, "part.mid"), Path(folder, "part.wav")
        midi.write_bytes(midi_file(pattern, program, seconds))
        options = ["-niq", "-R0", "-C0", "-r48000", "-Ofloat", f"-F{wav}"]
        command = ["fluidsynth", *options, SHARE / "sounds/sf2" / font, midi]
        subprocess.run(command, check=True, capture_output=True)
        return fitted(soundfile.read(wav)[0].mean(axis=1), 48000, rate, seconds)


@cache
def instrument(name, rate, seconds):
    """`vocals`, `bass`, `other`, `drums`, or one of DRUMS."""
    if name == "vocals":
        return talker(2, rate, seconds)
    if name in ("bass", "other"):
        return play(*((BASS, BAND, 33) if name == "bass" else (CHORDS, BAND, 25)), rate, seconds)
    whole = {note: strokes for drum in DRUMS.values() for note, strokes in drum.items()}
    return play(DRUMS.get(name, whole), KIT, 0, rate, seconds)

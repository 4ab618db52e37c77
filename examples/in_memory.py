"""Separates a NumPy array with libstemd, through ctypes.

python3 in_memory.py recording.wav
"""

import ctypes
import sys
from typing import Any

import numpy as np
import soundfile

Row = ctypes.POINTER(ctypes.c_float)


class Samples(ctypes.Structure):
    _fields_ = [
        ("rows", ctypes.POINTER(Row)),
        ("frames", ctypes.c_size_t),
        ("channels", ctypes.c_int),
        ("rate", ctypes.c_int),
    ]


class Error(ctypes.Structure):
    _fields_ = [
        ("status", ctypes.c_int),
        ("message", ctypes.c_char * 512),
        ("system_error", ctypes.c_int),
    ]


Receiver = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.POINTER(Samples))
library = ctypes.CDLL("libstemd.so.0")


def separate(audio: np.ndarray, rate: int, **options: object) -> dict[str, np.ndarray]:
    """`audio` and each stem are frames x channels."""
    rows = np.ascontiguousarray(audio.T, np.float32)
    pointers = (Row * len(rows))(*(row.ctypes.data_as(Row) for row in rows))
    words = [str(word).encode() for pair in options.items() for word in pair]
    pieces: dict[str, list[np.ndarray]] = {}

    def receive(_: int, name: bytes, pointer: Any) -> None:
        piece = pointer.contents
        own = [np.ctypeslib.as_array(piece.rows[c], (piece.frames,)) for c in range(piece.channels)]
        pieces.setdefault(name.decode(), []).append(np.stack(own, axis=1))

    samples, error = Samples(pointers, len(audio), len(rows), rate), Error()
    names_and_values = (ctypes.c_char_p * (len(words) + 1))(*words)
    if library.stemd_separate_samples(
        ctypes.byref(samples), names_and_values, 1, Receiver(receive), None, ctypes.byref(error)
    ):
        raise RuntimeError(error.message.decode(errors="replace"))
    return {name: np.concatenate(parts) for name, parts in pieces.items()}


if __name__ == "__main__":
    for name, stem in separate(*soundfile.read(sys.argv[1], always_2d=True)).items():
        print(name, stem.shape, f"{10 * np.log10(np.mean(stem**2) + 1e-20):.1f} dB")

"""Demucs models with random weights, in the published format. Needs no PyTorch."""

import json
import struct
from pathlib import Path

import numpy as np

FOUR = ["drums", "bass", "other", "vocals"]
SIX = [*FOUR, "guitar", "piano"]
FRACTION = {"_type": "fraction", "numerator": 39, "denominator": 5}
# Among them are arguments that only training uses, as in the published files.
PUBLISHED = {
    "sources": FOUR,
    "bottom_channels": 512,
    "dconv_mode": 3,
    "segment": FRACTION,
    "channels_time": None,
    "multi_freqs": [],
    "t_dropout": 0.02,
    "t_lr": None,
    "t_cape_glob_loc_scale": [5000.0, 1.0, 1.4],
    "t_sparse_self_attn": False,
    "t_mask_type": "diag",
    "rescale": 0.1,
}
SMALL = PUBLISHED | {
    "samplerate": 8000,
    "segment": 1.024,
    "nfft": 512,
    "depth": 3,
    "channels": 16,
    "bottom_channels": 32,
    "t_heads": 2,
    "t_layers": 2,
}
# Its sizes are multiples of no vector's.
ODD = SMALL | {
    "sources": SIX,
    "segment": {"_type": "fraction", "numerator": 7, "denominator": 9},
    "channels": 9,
    "bottom_channels": 0,
    "dconv_mode": 1,
    "dconv_comp": 4,
    "t_heads": 3,
    "t_layers": 3,
    "t_cross_first": True,
}
DEFAULTS = {"channels": 48, "depth": 4, "nfft": 4096, "dconv_comp": 8, "t_layers": 5}


def layer(name, *shape, outputs=None):
    return {f"{name}weight": shape, f"{name}bias": (outputs or shape[0],)}


def dconvs(prefix, channels, hidden):
    shapes = {}
    for name in (f"{prefix}dconv.layers.0.", f"{prefix}dconv.layers.1."):
        shapes |= layer(f"{name}0.", hidden, channels, 3) | layer(f"{name}1.", hidden)
        shapes |= layer(f"{name}3.", 2 * channels, hidden, 1) | layer(f"{name}4.", 2 * channels)
        shapes[f"{name}6.scale"] = (channels,)
    return shapes


def unet(settings, branch):
    shapes, flat, wide = {}, () if branch else (1,), () if branch else (3,)
    outer = 2 if branch else 4
    for level in range(settings["depth"]):
        inner = settings["channels"] * 2**level
        made = outer * (1 if level else len(settings["sources"]))
        down, up = f"{branch}encoder.{level}.", f"{branch}decoder.{settings['depth'] - 1 - level}."
        shapes |= layer(f"{down}conv.", inner, outer, 8, *flat)
        shapes |= layer(f"{down}rewrite.", 2 * inner, inner, 1, *flat)
        shapes |= layer(f"{up}conv_tr.", inner, made, 8, *flat, outputs=made)
        shapes |= layer(f"{up}rewrite.", 2 * inner, inner, 3, *wide)
        for bit, prefix in ((1, down), (2, up)):
            if settings["dconv_mode"] & bit:
                shapes |= dconvs(prefix, inner, inner // settings["dconv_comp"])
        outer = inner
    return shapes


def transformer(settings, suffix):
    channels = settings["channels"] * 2 ** (settings["depth"] - 1)
    width = settings["bottom_channels"] or channels
    shapes = layer(f"crosstransformer.norm_in{suffix}.", width)
    if settings["bottom_channels"]:
        shapes |= layer(f"channel_upsampler{suffix}.", width, channels, 1)
        shapes |= layer(f"channel_downsampler{suffix}.", channels, width, 1)
    for number in range(settings["t_layers"]):
        name = f"crosstransformer.layers{suffix}.{number}."
        cross = number % 2 != settings.get("t_cross_first", False)
        attention = name + ("cross_attn." if cross else "self_attn.")
        shapes |= layer(f"{attention}in_proj_", 3 * width, width)
        shapes |= layer(f"{attention}out_proj.", width, width)
        shapes |= layer(f"{name}linear1.", 4 * width, width)
        shapes |= layer(f"{name}linear2.", width, 4 * width)
        for norm in ["norm1", "norm2", "norm_out"] + ["norm3"] * cross:
            shapes |= layer(f"{name}{norm}.", width)
        shapes |= {f"{name}gamma_{k}.scale": (width,) for k in (1, 2)}
    return shapes


def random_tensors(arguments, seed=0):
    """Unlike PyTorch's start, with layer scales and biases that let every branch show."""
    settings = DEFAULTS | arguments
    shapes = {"freq_emb.embedding.weight": (settings["nfft"] // 8, settings["channels"])}
    shapes |= unet(settings, "") | unet(settings, "t")
    shapes |= transformer(settings, "") | transformer(settings, "_t")
    random = np.random.RandomState(seed)  # whose numbers no later NumPy changes
    tensors = {}
    for name, shape in shapes.items():
        values = random.uniform(-1, 1, shape)
        if name.endswith("bias"):
            values *= 0.2
        elif len(shape) == 1:
            values = 0.8 + 0.4 * values
        else:
            inputs = 2 * shape[0] if "conv_tr" in name else np.prod(shape[1:])
            values *= 2.2 / np.sqrt(inputs)
        tensors[name] = values.astype(np.float16)
    return tensors


def encode(arguments, tensors, **metadata):
    stated = {"klass": "demucs.htdemucs.HTDemucs", "args": "[]", "kwargs": json.dumps(arguments)}
    header, offset = {"__metadata__": stated | metadata}, 0
    for name, values in tensors.items():
        header[name] = {
            "dtype": f"{values.dtype.kind.upper()}{8 * values.itemsize}",
            "shape": values.shape,
            "data_offsets": [offset, offset := offset + values.nbytes],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([struct.pack("<Q", len(text)), text, *(t.tobytes() for t in tensors.values())])


def write_model(path, arguments, seed=0):
    """A path with no extension becomes a bag. Returns the files."""
    files = [path] if path.suffix else [path / f"{name}.safetensors" for name in FOUR]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(encode(arguments, random_tensors(arguments, seed + number)))
    return files


def song(seconds, rate):
    """Panned notes and noise, off centre, and with a silent stretch."""
    random = np.random.RandomState(1)
    time = np.arange(int(seconds * rate)) / rate
    notes = np.sin(
        2 * np.pi * time * random.uniform(100, 900, int(seconds) * 3 + 3)[(3 * time).astype(int)]
    )
    noise = random.uniform(-1, 1, len(time)) * (time % 0.5 < 0.1)
    mix = np.outer(notes, [0.2, 0.1]) + np.outer(noise, [0.05, 0.15]) + 0.003
    return (mix * ((time < 0.2 * seconds) | (time > 0.25 * seconds))[:, None]).astype(np.float32)


# For each: the model's file or folder, its arguments, and the song's seconds. The first crosses
# from one block to the next. tests/peers/test_demucs.py keeps Demucs' stems in EXPECTED.
CASES = {
    "four": ("four.safetensors", SMALL, 61.3),
    "six": ("six.safetensors", ODD, 2.1),
    "bag": ("bag", SMALL, 0.6),
}
EXPECTED = Path(__file__).with_name("demucs_expected.npz")


def spots(stem):
    """The few of its samples that are kept."""
    return stem[np.linspace(0, len(stem) - 1, 300).astype(int)]


def decibels(truth, estimate):
    return 10 * np.log10(np.sum(truth**2) / (np.sum((truth - estimate) ** 2) + 1e-30))

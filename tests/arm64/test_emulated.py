"""The arm64 program, under qemu-user, gives the stems that this machine's does."""

import os
import subprocess

import numpy as np
import pytest
import soundfile
from demucs_files import SMALL, write_model
from harness import as_flags
from rooms import close_microphones, sdr, separate, talker


@pytest.mark.parametrize("job", ["tracks", "song", "demucs"])
def test_both_processors_agree(tmp_path, job):
    random = np.random.default_rng(0)
    mix = close_microphones(random, [talker(random, 5), talker(random, 5)]).sum(axis=0)
    (model,) = write_model(tmp_path / "demucs.safetensors", SMALL)
    recordings, options = {
        "tracks": (mix.T, {}),
        "song": ([mix], {"method": "wiener"}),
        "demucs": ([mix[:6000]], {"method": "network", "model": model}),
    }[job]
    _, native = separate(tmp_path, recordings, **options)
    command = [*os.environ["STEMD_EMULATED"].split(), "separate", *sorted(tmp_path.glob("in*.wav"))]
    subprocess.run([*command, "-o", tmp_path / "arm64", *as_flags(options)], check=True)
    for name, stem in native.items():
        assert sdr(stem, soundfile.read(tmp_path / "arm64" / f"{name}.wav")[0]) > 40, name

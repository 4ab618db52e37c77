"""The `demucs` package's whole job, on one thread: run_demucs.py MIX OUT MODEL_FILE..."""

import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
from demucs.apply import BagOfModels, apply_model
from demucs.hf import load_safetensors_model


def separate(samples, files):
    """As demucs.api does it, with no shifts. Several files are a network for each source."""
    torch.set_num_threads(1)
    models = [load_safetensors_model(file) for file in files]
    bag = BagOfModels(models, np.eye(len(models)).tolist() if len(models) > 1 else None)
    mix = torch.from_numpy(samples.T.copy())
    mean, deviation = mix.mean(0).mean(), mix.mean(0).std() + 1e-8
    stems = apply_model(bag, ((mix - mean) / deviation)[None], shifts=0)[0] * deviation + mean
    return {name: stem.numpy().T for name, stem in zip(bag.sources, stems, strict=True)}


if __name__ == "__main__":
    recording, rate = soundfile.read(sys.argv[1], dtype="float32")
    Path(sys.argv[2]).mkdir(exist_ok=True)
    for source, separated in separate(recording, sys.argv[3:]).items():
        soundfile.write(Path(sys.argv[2], f"{source}.wav"), separated, rate, "FLOAT")

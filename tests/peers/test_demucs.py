"""Our Demucs against the `demucs` package, on random weights."""

import numpy as np
import pytest
import soundfile
from demucs_files import (
    CASES,
    EXPECTED,
    PUBLISHED,
    SIX,
    SMALL,
    decibels,
    encode,
    random_tensors,
    song,
    spots,
    write_model,
)
from harness import run
from run_demucs import separate


def ours(folder, samples, rate, model, *flags):
    soundfile.write(folder / "mix.wav", samples, rate, "FLOAT")
    out = folder / "out"
    done = run(
        "separate", folder / "mix.wav", "-o", out, "--method=network", f"--model={model}", *flags
    )
    assert done.returncode == 0, done.stderr
    return {path.stem: soundfile.read(path)[0] for path in out.glob("*.wav")}


@pytest.mark.parametrize(
    "name, arguments, seconds",
    [
        ("four.safetensors", PUBLISHED, 9),
        ("six.safetensors", PUBLISHED | {"sources": SIX, "bottom_channels": 0}, 5),
        ("bag", PUBLISHED, 3),
    ],
)
def test_the_published_shapes_match(tmp_path, name, arguments, seconds):
    mix = song(seconds, 44100)
    theirs = separate(mix, write_model(tmp_path / name, arguments))
    exact = ours(tmp_path, mix, 44100, tmp_path / name, "--preset=paper")
    quick = ours(tmp_path, mix, 44100, tmp_path / name)
    leftover = {"other": mix - sum(theirs.values())}
    scores = [
        (decibels(stem, exact[source]), decibels(stem + leftover.get(source, 0), quick[source]))
        for source, stem in theirs.items()
    ]
    worst = np.min(scores, axis=0)
    print(name, "paper and best, on the worst stem:", worst.round(1))
    assert worst[0] > 60 and worst[1] > 35


def test_disturbing_any_tensor_breaks_the_match(tmp_path):
    mix, model = song(0.7, 8000), tmp_path / "model.safetensors"
    theirs = separate(mix, write_model(model, SMALL))
    tensors = random_tensors(SMALL)
    for name, values in tensors.items():
        disturbed = values + np.random.default_rng(0).normal(0, 0.5, values.shape)
        model.write_bytes(encode(SMALL, tensors | {name: disturbed.astype(np.float16)}))
        stems = ours(tmp_path, mix, 8000, model, "--preset=paper")
        assert min(decibels(stem, stems[source]) for source, stem in theirs.items()) < 60, name


def test_the_samples_kept_for_ci_are_the_packages(tmp_path):
    """Delete the file to have it made anew."""
    made = {}
    for case, (name, arguments, seconds) in CASES.items():
        stems = separate(song(seconds, 8000), write_model(tmp_path / name, arguments))
        made |= {f"{case}.{source}": spots(stem) for source, stem in stems.items()}
    if not EXPECTED.exists():
        np.savez(EXPECTED, **made)
    kept = np.load(EXPECTED)
    assert set(kept) == set(made)
    for key, samples in made.items():
        np.testing.assert_allclose(kept[key], samples, atol=1e-4)

"""A user trains a model of their own instruments and separates with it."""

import json
import signal
import subprocess

import numpy as np
import pytest
from harness import BINARY, environment, run
from rooms import RATE, buzz_improvement, close_microphones, sdr, separate, talker, write_solos

DUAL_PATH = {"architecture": "dual-path", "window_ms": 64, "hop_ms": 32, "width": 32, "depth": 1}
PAPER_MLP = DUAL_PATH | {"architecture": "paper-mlp", "width": 64, "depth": 2, "context": 1}


def write_recipe(folder, model=DUAL_PATH, **training):
    write_solos(folder)
    recipe = {
        "format": 1,
        "model": model | {"stems": ["buzz", "shaker"], "rate": RATE, "window": "hann"},
        "training": {"steps": 4, "batch": 2, "frames": 16, "checkpoint_every": 2} | training,
        "sets": {name: {"stems": [name], "files": {name: 1}} for name in ["buzz", "shaker"]},
        "scenes": [{"parts": [{"set": "buzz"}, {"set": "shaker", "db": [-5, 5]}]}],
    }
    (folder / "recipe.json").write_text(json.dumps(recipe))
    return ["train", folder / "recipe.json", "--data", folder]


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("model", "training"),
    [
        (DUAL_PATH, {"steps": 150, "learning_rate": 0.01}),
        (PAPER_MLP, {"steps": 500, "optimiser": "adadelta", "learning_rate": 1, "weight_decay": 0}),
    ],
    ids=["dual-path", "paper-mlp"],
)
def test_a_trained_model_separates_new_audio(tmp_path, model, training):
    command = write_recipe(tmp_path, model, frames=32, checkpoint_every=100, **training)
    models = tmp_path / "new" / "models"
    done = run(*command, "-o", models / "mine.safetensors")
    assert done.returncode == 0 and "validation" in done.stdout, done.stderr
    for method in ["wiener", "idlma", "duong"]:
        assert buzz_improvement(tmp_path, model="mine", models_dir=models, method=method) > 3, (
            method
        )


@pytest.mark.threaded
def test_threads_and_interruptions_do_not_change_the_weights(tmp_path):
    command = write_recipe(tmp_path, steps=12, batch=2, frames=8, checkpoint_every=4)
    whole, resumed = tmp_path / "whole.safetensors", tmp_path / "resumed.safetensors"
    assert run(*command, "-o", whole, "--threads=1").returncode == 0
    arguments = [BINARY, *command, "-o", resumed, "--threads=2"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment()) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        process.communicate()
    if not resumed.exists():
        refused = run(*command, "-o", resumed)
        assert refused.returncode and "unfinished run" in refused.stderr
        assert run(*command, "-o", resumed, "--resume").returncode == 0
    assert resumed.read_bytes() == whole.read_bytes()
    assert not list(tmp_path.glob("*.checkpoint"))


def test_a_deeper_model_starts_where_an_earlier_one_stopped(tmp_path):
    def train(name, model, **training):
        return run(*write_recipe(tmp_path, model, **training), "-o", tmp_path / name)

    assert train("first.safetensors", DUAL_PATH, learning_rate=0.01).returncode == 0
    inherited = {"start_from": str(tmp_path / "first.safetensors"), "learning_rate": 1e-9}
    assert train("deeper.safetensors", DUAL_PATH | {"depth": 2}, **inherited).returncode == 0
    mix = talker(np.random.default_rng(0), 2)
    first, deeper = (
        separate(tmp_path, [mix], method="network", model=name, models_dir=tmp_path)[1]["buzz"]
        for name in ["first", "deeper"]
    )
    assert sdr(first, deeper + 1e-9) > 60

    refused = train("wider.safetensors", DUAL_PATH | {"width": 64}, **inherited)
    assert refused.returncode and "same architecture and width" in refused.stderr


@pytest.mark.release_only
def test_a_post_filter_trains_the_same_on_any_threads_and_replaces_the_shipped_one(tmp_path):
    model = DUAL_PATH | {"architecture": "post-filter", "stems": ["source", "rest"]}
    scene = {"capture": "tracks", "seconds": [5, 6], "t60": [0.2, 0.3], "moving": 1, "turns": 1}
    scene |= {"distance": [0.1, 0.2], "spacing": [1, 2], "noise_db": [-50, -40]}
    recipe = {
        "format": 1,
        "model": model | {"rate": RATE, "window": "sine"},
        "training": {"steps": 20, "batch": 2, "frames": 32, "pool_scenes": 3, "steps_per_scene": 3},
        "sets": {"buzz": {"stems": ["source"], "files": {"buzz": 1}}},
        "scenes": [scene | {"parts": [{"set": "buzz"}] * 2}],
    }
    write_solos(tmp_path)
    (tmp_path / "recipe.json").write_text(json.dumps(recipe))
    files = [tmp_path / threads / "postfilter_tracks.safetensors" for threads in "12"]
    for file in files:
        flags = ["--data", tmp_path, "-o", file, "--threads", file.parent.name]
        done = run("train", tmp_path / "recipe.json", *flags)
        assert done.returncode == 0, done.stderr
    assert files[0].read_bytes() == files[1].read_bytes()

    random = np.random.default_rng(0)
    images = close_microphones(random, [talker(random, 8) for _ in range(2)])
    shipped, own = (
        separate(tmp_path, images.sum(axis=0).T, **options)[1]["source1"]
        for options in [{}, {"models_dir": files[0].parent}]
    )
    assert sdr(images[0, :, 0], own) > 10 and sdr(shipped, own) < 60


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"steps"', '"step"', "steps"),
        ('{"buzz": 1}', '{"hum": 1}', '"hum"'),
        ('"set": "buzz"', '"set": "fuzz"', '"fuzz"'),
        ('["buzz", "shaker"]', '["../x", "shaker"]', "a-z"),
        ('"format": 1,', '"format": 1', "line 1"),
    ],
)
def test_a_bad_recipe_is_explained(tmp_path, old, new, message):
    command = write_recipe(tmp_path)
    recipe = tmp_path / "recipe.json"
    recipe.write_text(recipe.read_text().replace(old, new))
    done = run(*command, "-o", tmp_path / "m.safetensors")
    assert done.returncode and message in done.stderr
    assert not list(tmp_path.glob("m.*"))


def test_the_output_may_not_replace_a_file_that_is_no_model(tmp_path):
    (recipe := tmp_path / "recipe.json").write_text("{}")
    done = run("train", recipe, "--data", tmp_path, "-o", recipe)
    assert done.returncode == 2 and "would be overwritten" in done.stderr
    assert recipe.read_text() == "{}"

"""Demucs' models, with random weights: running them, choosing them, and pulling them."""

import contextlib
import hashlib
import json
import signal
import subprocess
import threading

import numpy as np
import pytest
import soundfile
from demucs_files import (
    CASES,
    EXPECTED,
    FOUR,
    ODD,
    SMALL,
    decibels,
    encode,
    random_tensors,
    song,
    spots,
    write_model,
)
from harness import BINARY, ROOT, as_flags, environment, run, to_wav, until
from receiver import Receiver

TENSORS = random_tensors(SMALL)
MODEL = encode(SMALL, TENSORS)
DEMO, DEMO_RATE = soundfile.read(ROOT / "demo" / "duo.flac", frames=3 * 44100, dtype="float32")
STUDIO = DEMO[:, :1] * [1, 0.5] + DEMO[::-1, 1:] * [0.2, 0.4]


def attempt(folder, samples, rate=8000, env=None, **options):
    soundfile.write(folder / "mix.wav", samples, rate, "FLOAT")
    flags = ["--force", *as_flags(options)]
    return run("separate", folder / "mix.wav", "-o", folder / "out", *flags, env=env)


def separate(folder, samples, rate=8000, **options):
    done = attempt(folder, samples, rate, **options)
    assert done.returncode == 0, done.stderr
    result = json.loads((folder / "out" / "result.json").read_text())
    stems = {s["name"]: soundfile.read(folder / "out" / s["file"])[0] for s in result["stems"]}
    assert decibels(samples.squeeze(), sum(stems.values())) > 80
    return result, stems


def models_of(result):
    return {model["name"] for model in result["models"]} - {"voice"}


@pytest.fixture
def models(tmp_path):
    write_model(tmp_path / "models" / "htdemucs.safetensors", SMALL)
    return tmp_path / "models"


@pytest.mark.parametrize(
    "case, preset, cpu",
    [
        pytest.param("four", "paper", "avx512", marks=pytest.mark.release_only),
        pytest.param("four", "best", "avx512", marks=pytest.mark.release_only),
        *((c, "paper", cpu) for c in ("six", "bag") for cpu in ("plain", "avx2", "avx512")),
        *(("bag", "best", cpu) for cpu in ("avx2", "avx512")),
    ],
)
def test_the_stems_are_those_of_the_demucs_package(tmp_path, case, preset, cpu):
    name, arguments, seconds = CASES[case]
    write_model(tmp_path / name, arguments)
    mix = song(seconds, 8000)
    options = {"method": "network", "model": tmp_path / name, "preset": preset}
    _, stems = separate(tmp_path, mix, env={"STEMD_CPU": cpu}, **options)
    expected = {source: np.load(EXPECTED)[f"{case}.{source}"] for source in arguments["sources"]}
    assert list(stems) == list(expected) + ["residual"] * (preset == "paper")
    if preset == "best":
        expected["other"] += spots(mix) - sum(expected.values())
    for source, samples in expected.items():
        assert decibels(samples, spots(stems[source])) > (80 if preset == "paper" else 50), source


@pytest.mark.threaded
def test_threads_change_no_sample(tmp_path, models):
    options = {"method": "network", "models_dir": models}
    one, three = (separate(tmp_path, song(1, 8000), threads=n, **options)[1] for n in (1, 3))
    assert all(np.array_equal(one[source], three[source]) for source in FOUR)


def test_channels_are_heard_in_pairs_and_at_any_rate(tmp_path, models):
    options = {"method": "network", "models_dir": models, "stems": "vocals"}
    mix = song(0.7, 8000)
    stereo = separate(tmp_path, mix, **options)[1]["vocals"]
    backing = separate(tmp_path, mix, **options | {"stems": "instrumental"})[1]["instrumental"]
    assert decibels(mix - stereo, backing) > 80
    mono = separate(tmp_path, mix[:, :1], **options)[1]["vocals"]
    assert decibels(separate(tmp_path, mix[:, [0, 0]], **options)[1]["vocals"].mean(1), mono) > 50
    five = separate(tmp_path, mix[:, [0, 1, 0, 1, 0]], **options)[1]["vocals"]
    assert min(decibels(stereo, five[:, 2:4]), decibels(mono, five[:, 4])) > 50
    for rate, frames in ((22050, 1), (48000, 30000)):
        assert len(separate(tmp_path, song(1, rate)[:frames], rate, **options)[1]) == 2


def test_auto_gives_songs_to_an_installed_demucs_and_nothing_else(tmp_path, models):
    def chosen(samples, **options):
        result, _ = separate(tmp_path, samples, DEMO_RATE, models_dir=models, **options)
        return result["method"], models_of(result)

    assert chosen(STUDIO) == ("network", {"htdemucs"})
    assert chosen(STUDIO[:, :1], stems="instrumental") == ("network", {"htdemucs"})
    assert chosen(STUDIO, model="music") == ("wiener", {"music"})
    assert chosen(STUDIO, stems="speech,background") == ("wiener", set())
    assert "htdemucs" not in chosen(DEMO)[1]
    done = attempt(tmp_path, STUDIO, DEMO_RATE, models_dir=models, stems="piano")
    assert done.returncode == 2 and "models pull" in done.stderr
    write_model(models / "htdemucs_6s.safetensors", ODD)
    assert chosen(STUDIO, stems="piano") == ("network", {"htdemucs_6s"})

    (models / "htdemucs.safetensors").write_bytes(MODEL[:-9])
    assert "cut short" in attempt(tmp_path, STUDIO, DEMO_RATE, models_dir=models).stderr
    assert chosen(DEMO)[0] != "network"


@pytest.mark.parametrize("method", ["idlma", "duong"])
def test_it_steers_the_spatial_models_in_one_phase(tmp_path, models, method):
    options = {"model": "htdemucs", "models_dir": models, "stems": "vocals,drums", "iterations": 12}
    result, _ = separate(tmp_path, DEMO[:40000], DEMO_RATE, method=method, **options)
    costs = [entry for entry in result["costs"] if entry["stage"] == method]
    assert "htdemucs" in models_of(result)
    assert len(costs) >= 12 and len({entry["phase"] for entry in costs}) == 1
    assert costs[-1]["cost"] < costs[0]["cost"]


BIAS = "encoder.1.conv.bias"


@pytest.mark.parametrize(
    "content, cause",
    [
        (MODEL[: len(MODEL) // 2], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not a safetensors file"),
        (encode(SMALL, TENSORS, klass="demucs.hdemucs.HDemucs"), "HDemucs"),
        (encode(SMALL, TENSORS, structure="{}"), "quantised"),
        (encode(SMALL, TENSORS, kwargs="{"), "kwargs"),
        (encode(SMALL | {"t_sparse_self_attn": True}, TENSORS), "t_sparse_self_attn"),
        (encode(SMALL | {"segment": 1e9}, TENSORS), "segment"),
        (encode(SMALL | {"sources": ["../a", "b"]}, TENSORS), "name"),
        (encode(SMALL | {"t_layers": 1}, TENSORS), "call for"),
        (encode(SMALL, {k: v for k, v in TENSORS.items() if k != BIAS}), f"{BIAS} is missing"),
        (encode(SMALL, TENSORS | {BIAS: TENSORS[BIAS][1:]}), f"{BIAS} is not 32"),
        (encode(SMALL, TENSORS | {BIAS: TENSORS[BIAS].astype(np.int16)}), "I16"),
        (encode(SMALL, TENSORS | {BIAS: TENSORS[BIAS] * np.float16("nan")}), "not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_unsupported_file_gets_its_cause(tmp_path, content, cause):
    (tmp_path / "m.safetensors").write_bytes(content)
    done = attempt(tmp_path, song(0.2, 8000), method="network", model=tmp_path / "m.safetensors")
    assert done.returncode == 1 and cause in done.stderr and "m.safetensors" in done.stderr


@pytest.mark.release_only
def test_a_server_runs_it_within_its_estimate_and_can_cancel_it(serve, models):
    server = serve(models_dir=models)
    listed = {model["name"]: model for model in server.get("/v1/models").json()["models"]}
    assert "research" in listed["htdemucs"]["terms"] and not listed["htdemucs"]["commercial_use"]
    job = server.finish(server.submit(to_wav(STUDIO, DEMO_RATE), {}))
    assert job["attempt"] == 1 and models_of(job["result"]) == {"htdemucs"}
    long = server.submit(to_wav(song(600, 8000)), {"method": "network"})
    until(lambda: server.job(long)["progress"]["stage"] == "network")
    assert server.post(f"/v1/jobs/{long}/cancel").ok
    server.await_status(long, "cancelled")


def test_one_setting_keeps_a_server_to_models_for_commercial_use(serve, models):
    server = serve(models_dir=models, env={"STEMD_COMMERCIAL_ONLY": "true"})
    listed = {model["name"] for model in server.get("/v1/models").json()["models"]}
    assert listed == {"music-open", "speech", "voice"}
    audio = to_wav(STUDIO, DEMO_RATE)
    assert models_of(server.finish(server.submit(audio, {}))["result"]) == {"music-open"}
    for name in ("music", "htdemucs"):
        refusal = server.upload(audio, {"model": name})
        assert refusal.status_code == 400 and "commercial use" in refusal.text


class Hub(Receiver):
    """As Hugging Face does, it states a file's size and hash, and redirects to a store."""

    def __init__(self):
        super().__init__()
        self.stated = self.sent = MODEL
        self.answer = self.reply

    def reply(self, call):
        if call.path == "/store":
            return 200, {"ETag": '"of-the-store"'}, self.sent
        tag = hashlib.sha256(self.stated).hexdigest()
        stated = {"X-Linked-Etag": f'"{tag}"', "X-Linked-Size": len(self.stated)}
        return 302, {"Location": "/store", **stated}, b""

    def env(self, folder):
        return {"HF_ENDPOINT": self.url + "/", "no_proxy": "*", "XDG_DATA_HOME": str(folder)}


@pytest.fixture
def hub():
    with contextlib.closing(Hub()) as started:
        yield started


def test_a_pulled_model_is_listed_and_used_and_nothing_else_calls_the_hub(tmp_path, hub):
    env = hub.env(tmp_path)
    assert "not pulled" in run("models", "list", env=env).stdout
    assert "models pull" in attempt(tmp_path, STUDIO, DEMO_RATE, env, model="htdemucs").stderr
    assert not hub.calls
    for name in ("htdemucs_ft", "htdemucs", "htdemucs"):
        done = run("models", "pull", name, env=env)
        assert done.returncode == 0 and "research only" in done.stderr
        assert models_of(
            separate(tmp_path, STUDIO[:20000], DEMO_RATE, env=env, method="network")[0]
        ) == {name}
    asked = [call.path for call in hub.calls if call.path != "/store"]
    assert asked[3:] == [
        "/adefossez/HTDemucs-ft/resolve/main/04573f0d.safetensors",
        "/adefossez/HTDemucs/resolve/main/955717e8.safetensors",
    ]
    folder = tmp_path / "stemd" / "models"
    assert sorted(path.name for path in folder.iterdir()) == ["htdemucs.safetensors", "htdemucs_ft"]
    assert (folder / "htdemucs_ft" / "vocals.safetensors").read_bytes() == MODEL
    assert run("models", "list", env=env).stdout.count(" installed ") == 2


@pytest.mark.parametrize(
    "fault, cause",
    [
        ({"sent": MODEL[:-1]}, "size"),
        ({"sent": MODEL[:-1] + b"?"}, "hash"),
        ({"sent": b"<html>", "stated": b"<html>"}, "not a safetensors file"),
        ({"answer": lambda _: (200, {}, MODEL)}, "no SHA-256"),
        ({"answer": lambda _: (403, {}, b"")}, "403"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_pull_changes_nothing(tmp_path, hub, models, fault, cause):
    vars(hub).update(fault)
    for name in ("htdemucs", "htdemucs_ft"):
        done = run("models", "pull", name, "--force", "--models-dir", models, env=hub.env(tmp_path))
        assert done.returncode == 1 and cause in done.stderr
    assert [path.read_bytes() for path in models.iterdir()] == [MODEL]


def test_an_interrupted_pull_leaves_nothing(tmp_path, hub):
    released = threading.Event()
    hub.answer = lambda call: (len(hub.calls) < 4 or released.wait(60)) and hub.reply(call)
    command = [BINARY, "models", "pull", "htdemucs_ft", "--models-dir", tmp_path]
    with subprocess.Popen(command, env=environment(**hub.env(tmp_path))) as pull:
        until(lambda: len(hub.calls) == 4)
        pull.terminate()
    released.set()
    assert pull.returncode == -signal.SIGTERM and not list(tmp_path.iterdir())

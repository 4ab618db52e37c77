"""`stemd separate`, and what all commands share."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from harness import BINARY, QUICK, SLOW, as_flags, clip, environment, mixture, run, to_wav, until


@pytest.fixture
def song(tmp_path):
    path = tmp_path / "song.wav"
    path.write_bytes(clip())
    return path


def test_writes_stems_that_sum_to_the_input_and_a_result(song, tmp_path):
    out = tmp_path / "new" / "out"
    done = run("separate", "--method", "auxiva", song, "-o", out, "--window_ms", "32")
    assert done.returncode == 0, done.stderr
    result = json.loads((out / "result.json").read_text())
    paths = [out / stem["file"] for stem in result["stems"]]
    assert done.stdout.splitlines() == [str(path) for path in paths]
    assert sorted(out.iterdir()) == sorted([*paths, out / "result.json"])
    np.testing.assert_allclose(sum(soundfile.read(p)[0] for p in paths), mixture(), atol=1e-5)
    assert result["options"]["window_ms"] == 32
    assert len(result["costs"]) >= result["options"]["iterations"]


def test_each_track_names_its_input_whatever_its_bytes(tmp_path):
    names = ['Песня 絆 "live".wav', os.fsdecode(b"-caf\xe9.wav")]
    for name, channel in zip(names, mixture().T, strict=True):
        (tmp_path / name).write_bytes(to_wav(channel))
    done = run("separate", "-o", "out", *as_flags(QUICK), "--", *names, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    stems = json.loads((tmp_path / "out" / "result.json").read_text())["stems"]
    assert [stem["input"] for stem in stems] == [names[0], "-caf\ufffd.wav"]


def test_never_overwrites_an_input(tmp_path):
    precious = tmp_path / "source1.wav"
    precious.write_bytes(original := clip())
    done = run("separate", precious, "-o", tmp_path, *as_flags(QUICK))
    assert done.returncode == 2
    assert "would be overwritten" in done.stderr
    assert list(tmp_path.iterdir()) == [precious]
    assert precious.read_bytes() == original


def test_a_melody_corrected_in_place_survives_the_next_run(song, tmp_path):
    corrected = tmp_path / "melody.csv"
    corrected.write_text(text := "time;Hz\n0;220\n0,5;220\n")
    options = ["--method=imm", "--iterations=2", "--no-unvoiced", "--stereo", "false"]
    done = run(
        "separate", *options, "--smooth-filters", song, "-o", tmp_path, "--melody", corrected
    )
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "result.json").read_text())
    assert corrected.read_text() == text
    assert (tmp_path / result["melody"]["file"]).read_text() != text
    switches = [result["options"][name] for name in ("unvoiced", "stereo", "smooth_filters")]
    assert switches == [False, False, True]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--iteratons", "3"], 2, "did you mean 'iterations'"),
        (["--iterations"], 2, "needs a value"),
        (["--threads", "1.5"], 2, "whole number"),
        (["--max-seconds", "0.1"], 1, "0.1"),
        (["missing.wav"], 1, "missing.wav"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(song, tmp_path, arguments, status, message):
    done = run("separate", song, "-o", tmp_path / "out", *as_flags(QUICK), *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_help_lists_the_commands_and_the_options():
    assert "separate" in run("--help").stdout
    assert "--window-ms" in run("separate", "--help").stdout
    assert "--data-dir" in run("serve", "-h").stdout
    assert run("seperate").returncode == 2


def test_a_terminal_gets_a_progress_bar_and_ctrl_c_cleans_up(song, tmp_path):
    song.write_bytes(clip(20))
    screen, terminal = pty.openpty()
    command = [BINARY, "separate", song, "-o", tmp_path / "out", "--threads=1", *as_flags(SLOW)]
    with subprocess.Popen(command, stderr=terminal, env=environment()) as process:
        try:
            until(lambda: b" left" in os.read(screen, 4096))
            status = Path(f"/proc/{process.pid}/status").read_text()
        finally:
            process.send_signal(signal.SIGINT)
    os.close(screen)
    os.close(terminal)
    assert process.returncode == -signal.SIGINT
    assert not (tmp_path / "out").exists()
    assert "Threads:\t1\n" in status, "OpenBLAS started threads of its own"
    own_status = Path("/proc/self/status").read_text().splitlines()
    assert next(line for line in own_status if "Cpus_allowed:" in line) in status


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["source2.wav", "result.json"])
def test_only_the_last_runs_files_are_replaced_without_force(song, tmp_path, name):
    (out := tmp_path / "out").mkdir()
    (out / name).write_text('{"stems": [{"file": "source1.wav"}]}')
    before, command = contents(out), ["separate", song, "-o", out, *as_flags(QUICK)]
    refused = run(*command)
    assert refused.returncode == 2 and name in refused.stderr and "--force" in refused.stderr
    assert contents(out) == before
    assert run(*command, "--force").returncode == 0
    assert run(*command).returncode == 0
    assert contents(out)[out / name] != before[out / name]


def test_the_users_own_melody_stays(song, tmp_path):
    (own := tmp_path / "melody.csv").write_text("mine")
    done = run("separate", song, "-o", tmp_path, "--method=imm", "--iterations=1")
    assert done.stdout.splitlines()[-1] == str(tmp_path / "melody-used.csv")
    assert own.read_text() == "mine"


def test_a_second_run_into_one_folder_is_refused(song, tmp_path):
    (long := tmp_path / "long.wav").write_bytes(clip(20))
    out = tmp_path / "out"
    command = [BINARY, "separate", long, "-o", out, "--threads=1", *as_flags(SLOW)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment()) as first:
        try:
            unfinished = until(lambda: sorted(out.glob(".*.part"))[1:])
            second = run("separate", song, "-o", out, *as_flags(QUICK))
            assert second.returncode == 1 and "another run" in second.stderr
            assert all(path.exists() for path in unfinished) and first.poll() is None
        finally:
            first.terminate()


def test_names_cannot_steer_the_terminal(tmp_path):
    name = "é\x1b]0;title\x07\x9b2J.wav"
    for path, channel in zip([name, "b.wav"], mixture().T, strict=True):
        (tmp_path / path).write_bytes(to_wav(channel))
    done = run("separate", name, "b.wav", "-o", "\x1bc", *as_flags(QUICK), cwd=tmp_path)
    missing = run("separate", "no" + name, "-o", "out", cwd=tmp_path)
    for text in done.stdout, missing.stderr:
        assert r"é\x1b]0;title\x07\xc2\x9b2J.wav" in text and "\x1b" not in text


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * 4096 > 32e9, reason="the job may fit here")
def test_a_job_that_cannot_fit_in_memory_is_refused(tmp_path):
    (path := tmp_path / "long.wav").write_bytes(clip(61))
    options = ["--method=mnmf", "--sources=8", "--bases=128", "--window-ms=4", "--hop-ms=0.25"]
    done = run("separate", path, "-o", tmp_path / "out", *options)
    assert done.returncode == 1 and "GB of memory" in done.stderr


def test_each_goes_past_a_bad_file_and_skips_what_is_done(tmp_path):
    (takes := tmp_path / "takes").mkdir()
    for seed, name in enumerate(["a.wav", "b.wav", "b.bwf", "c.1.wav", ".hidden.wav"]):
        (takes / name).write_bytes(clip(seed=seed))
    (takes / "0 empty.wav").touch()
    out = tmp_path / "out"
    command = ["separate", "--each", takes, "-o", out, "--threads=2", *as_flags(QUICK)]
    done = run(*command)
    assert done.returncode == 1 and "0 empty.wav is empty" in done.stderr
    assert "1 of 5 recordings failed" in done.stderr
    assert sorted(path.name for path in out.iterdir()) == ["a", "b.bwf", "b.wav", "c.1"]
    total = sum(soundfile.read(path)[0] for path in (out / "b.bwf").glob("*.wav"))
    np.testing.assert_allclose(total, mixture(seed=2), atol=1e-5)

    (takes / "0 empty.wav").unlink()
    (out / "a" / "source1.wav").unlink()
    done = run(*command)
    assert done.returncode == 0 and done.stderr.count("already done") == 3
    assert {Path(line).parent.name for line in done.stdout.splitlines()} == {"a"}
    assert "already done" not in run(*command, "--format=wav16").stderr

    (takes / "a.wav").rename(takes / "a.bwf")
    before = contents(out / "a")
    assert "another recording's" in run(*command).stderr and contents(out / "a") == before
    assert "share a subfolder" in run(*command, takes / "a.bwf").stderr


def test_each_redoes_stems_whose_model_is_not_for_commercial_use(tmp_path):
    (tmp_path / "song.wav").write_bytes(clip(1))
    command = ["separate", "--each", "song.wav", "-o", "out", "--method=network", "--stems=vocals"]
    assert run(*command, cwd=tmp_path).returncode == 0
    assert "already done" not in run(*command, "--commercial-only", cwd=tmp_path).stderr
    models = json.loads((tmp_path / "out/song/result.json").read_text())["models"]
    assert "music-open" in [model["name"] for model in models]
    assert "already done" in run(*command, "--commercial-only", cwd=tmp_path).stderr


@pytest.mark.release_only
def test_each_takes_as_many_files_as_a_shell_pattern_gives(tmp_path):
    names = [f"{number}.wav" for number in range(70)]
    for name in names:
        (tmp_path / name).write_bytes(clip())
    done = run("separate", "--each", *names, "-o", "out", *as_flags(QUICK), cwd=tmp_path)
    assert done.returncode == 0 and len(list(tmp_path.glob("out/*/result.json"))) == len(names)


def test_an_interrupted_batch_leaves_nothing_unfinished(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.wav").write_bytes(clip(20))
    out = tmp_path / "out"
    command = [BINARY, "separate", "--each", tmp_path, "-o", out, "--threads=2", *as_flags(SLOW)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["nohup", *command], env=environment(), **quiet) as process:
        try:
            until(lambda: list(out.glob("*/.*.part")))
        finally:
            process.terminate()
    assert process.returncode == -signal.SIGTERM and not list(out.iterdir())

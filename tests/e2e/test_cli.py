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

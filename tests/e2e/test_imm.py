"""method=imm, on a synthetic singer over synthetic chords."""

import itertools
import json
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from harness import run, to_wav

RATE = 8000
PRESETS = ["best", "paper"]
QUICK = ["--iterations", 3, "--min-f0", 200, "--max-f0", 400, "--bases", 4]


def tone(hz, rate):
    phase = 2 * np.pi * np.cumsum(hz) / rate
    return (hz > 0) * sum(np.sin(h * phase) / h for h in range(1, 10))


def song(seconds=3.0, rate=RATE, vibrato=0.02, lead_gains=(0.8, 0.6), band_gains=(0.4, 0.9)):
    """The lead rests from 1.5 to 2 s of every 3."""
    time = np.arange(int(seconds * rate)) / rate
    notes = np.array([262, 330, 294, 0, 349, 247])[(time * 2).astype(int) % 6]
    hz = notes * (1 + vibrato * np.sin(2 * np.pi * 5.5 * time))
    chord = sum(tone(np.full(len(time), note), rate) for note in (110, 138.6, 164.8))
    hiss = np.random.default_rng(0).standard_normal(len(time))
    lead = 0.1 * np.outer(tone(hz, rate), lead_gains)
    band = np.outer(0.05 * chord + 0.004 * hiss, band_gains)
    return SimpleNamespace(mix=(lead + band).astype(np.float32), lead=lead, hz=hz)


def separate(folder, mix, *options, rate=RATE):
    """Also checks what holds for every run: the sum, the falling costs, the melody's times."""
    (folder / "mix.wav").write_bytes(to_wav(mix, rate))
    done = run("separate", folder / "mix.wav", "-o", folder / "out", "--method", "imm", *options)
    assert done.returncode == 0, done.stderr
    lead, accompaniment = (
        soundfile.read(folder / "out" / f"{name}.wav", always_2d=True)[0]
        for name in ("lead", "accompaniment")
    )
    result = json.loads((folder / "out" / "result.json").read_text())
    melody = np.loadtxt(folder / "out" / result["melody"]["file"], delimiter=",", ndmin=2)
    assert np.abs(lead + accompaniment - mix).max() <= 1e-5 * np.abs(mix).max()
    for earlier, later in itertools.pairwise(result["costs"]):
        if (earlier["block"], earlier["phase"]) == (later["block"], later["phase"]):
            assert later["cost"] <= earlier["cost"] * (1 + 1e-5) + 1e-4
    gaps = np.diff(melody[:, 0])
    assert melody[0, 0] == 0 and np.allclose(gaps, gaps[:1], atol=3e-6)
    return SimpleNamespace(lead=lead, melody=melody, result=result)


def sdr(truth, estimate):
    return 10 * np.log10(np.sum(truth**2) / np.sum((truth - estimate) ** 2))


def pitch_accuracy(melody, hz):
    truth = hz[np.round(melody[:, 0] * RATE).astype(int)]
    return np.mean(np.abs(melody[truth > 0, 1] / truth[truth > 0] - 1) < 0.029)


@pytest.mark.parametrize(
    ("options", "vibrato"),
    [([], 0.02), ([], 0), (["--preset", "paper", "--min-f0", 200, "--max-f0", 400], 0.02)],
)
def test_finds_the_lead_its_melody_and_its_rests(tmp_path, options, vibrato):
    truth = song(vibrato=vibrato)
    found = separate(tmp_path, truth.mix, "--sources", 2, *options)
    assert sdr(truth.lead, found.lead) > sdr(truth.lead, truth.mix) + 7
    assert pitch_accuracy(found.melody, truth.hz) > 0.9
    rest = found.melody[(found.melody[:, 0] > 1.6) & (found.melody[:, 0] < 1.9), 1]
    assert np.mean(rest < 0) > 0.7


@pytest.mark.parametrize(("unvoiced", "rounds"), [("true", 3), ("false", 2)])
def test_the_paper_preset_logs_every_iteration_of_every_round(tmp_path, unvoiced, rounds):
    found = separate(tmp_path, song(0.5).mix, "--preset", "paper", "--unvoiced", unvoiced, *QUICK)
    assert [cost["phase"] for cost in found.result["costs"]] == sorted(list(range(rounds)) * 3)
    assert found.result["options"]["window_ms"] == 64


@pytest.mark.parametrize("preset", PRESETS)
def test_each_switch_and_the_seed_change_the_lead(tmp_path, preset):
    mix = song(0.5).mix
    switches = [[], *([f"--{name}=0"] for name in ("stereo", "smooth-filters", "unvoiced"))]
    leads = [
        separate(tmp_path, mix, "--preset", preset, *QUICK, *switch).lead.tobytes()
        for switch in [*switches, ["--seed=1"]]
    ]
    assert len(set(leads)) == len(leads)


@pytest.mark.parametrize(
    "gains",
    [
        {"lead_gains": [1], "band_gains": [1]},
        {"lead_gains": [1, 1], "band_gains": [1, 1]},
        {"lead_gains": [1, 0], "band_gains": [1, 0]},
        {"lead_gains": [1, -1], "band_gains": [1, -1]},
        {"lead_gains": [1, -1], "band_gains": [1, 1]},
        {"lead_gains": [0, 0, 1, 0, 0.2, 0.2], "band_gains": [0.7, 0.5, 0.1, 0, 0.3, 0.3]},
    ],
    ids=["mono", "identical", "dead", "anti-phase", "anti-phase lead", "surround"],
)
def test_any_layout_of_channels_separates(tmp_path, gains):
    truth = song(1.5, **gains)
    assert sdr(truth.lead, separate(tmp_path, truth.mix).lead) > 8
    published = separate(tmp_path, truth.mix[:4000], "--preset", "paper", *QUICK)
    assert pitch_accuracy(published.melody, truth.hz) > 0.5


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    ("mix", "rate", "options"),
    [
        (np.zeros((900, 2)), RATE, []),
        (np.full((1, 2), 0.5), 44100, []),
        (np.full((3000, 1), 0.25), RATE, []),
        (np.eye(3000, 2, -1) * 1e-9, RATE, ["--smooth-filters=0"]),
        (song(0.05, 192000).mix, 192000, []),
        (song(0.2).mix, RATE, ["--window-ms", 4]),
        (song(0.2).mix, 11025, ["--window-ms", 700.1, "--window", "hamming"]),
    ],
    ids=["silence", "one sample", "constant", "click", "192 kHz", "short window", "long window"],
)
def test_survives_odd_input(tmp_path, preset, mix, rate, options):
    found = separate(tmp_path, mix, "--preset", preset, *QUICK, *options, rate=rate)
    assert np.sum(found.lead**2) <= 1.01 * np.sum(mix**2)
    assert mix.any() or not found.melody[:, 1].any()


@pytest.mark.threaded
@pytest.mark.parametrize("preset", PRESETS)
def test_threads_do_not_change_the_samples(tmp_path, preset):
    mix = song(2 if preset == "best" else 0.8).mix
    one, three = (
        separate(tmp_path, mix, "--preset", preset, "--threads", threads, *QUICK)
        for threads in (1, 3)
    )
    assert np.array_equal(one.lead, three.lead) and np.array_equal(one.melody, three.melody)
    assert one.result["costs"] == three.result["costs"]


@pytest.mark.parametrize("preset", PRESETS)
def test_its_own_melody_steers_it_to_the_same_lead(tmp_path, preset):
    mix = song(2).mix
    first = separate(tmp_path, mix, "--preset", preset, *QUICK)
    melody = (tmp_path / "out" / "melody.csv").rename(tmp_path / "melody.csv")
    again = separate(tmp_path, mix, "--preset", preset, *QUICK, "--melody", melody)
    assert np.abs(first.lead - again.lead).max() <= (0 if preset == "paper" else 0.02)


def test_a_corrected_melody_picks_another_lead_even_out_of_range(tmp_path):
    time = np.arange(2 * RATE) / RATE
    bass = 0.1 * tone((time < 1) * (60 + np.sin(30 * time)), RATE)[:, None]
    (tmp_path / "notes.csv").write_bytes(b"\xef\xbb\xbfZeit;Hz\r\n0,0;60,0\r\n1,0;0\r\n")
    mix = bass + 2 * song(2).lead[:, :1]
    found = separate(tmp_path, mix, "--melody", tmp_path / "notes.csv")
    assert sdr(bass, found.lead) > 3
    assert np.abs(found.lead[int(1.7 * RATE) :]).max() < 1e-3
    assert not found.result["warnings"]


def test_a_melody_in_the_wrong_unit_is_pointed_out(tmp_path):
    (tmp_path / "ms.csv").write_text("0,262\n250,330\n")
    found = separate(tmp_path, song(0.5).mix, "--melody", tmp_path / "ms.csv", *QUICK)
    assert [warning["code"] for warning in found.result["warnings"]] == ["melody_mismatch"]


@pytest.mark.release_only
def test_the_melody_runs_on_across_blocks_and_silence(tmp_path):
    truth = song(150, lead_gains=[1], band_gains=[1])
    truth.mix[40 * RATE : 90 * RATE] = truth.hz[40 * RATE : 90 * RATE] = 0
    found = separate(tmp_path, truth.mix, "--iterations", 2)
    assert len({cost["block"] for cost in found.result["costs"]}) == 3
    assert len(found.melody) == 15000
    assert pitch_accuracy(found.melody, truth.hz) > 0.9
    assert np.all(found.melody[4100:8900, 1] <= 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sources", 3], "always gives 2 sources"),
        (["--stems", "vocals,accompaniment"], "lead and accompaniment, not 'vocals'"),
        (["--preset", "paper", "--min-f0", 900], "max_f0 (800 Hz) must be"),
    ],
)
def test_other_requests_are_refused(tmp_path, options, message):
    (tmp_path / "mix.wav").write_bytes(to_wav(song(0.1).mix))
    done = run("separate", tmp_path / "mix.wav", "-o", tmp_path / "out", "--method=imm", *options)
    assert done.returncode != 0 and message in done.stderr


def test_a_melody_goes_up_and_comes_back_over_http(server):
    files = {"file": ("mix.wav", to_wav(song(0.5).mix)), "melody": ("m.txt", "0\t262\n0.25\t0\n")}
    fields = {"method": "imm", "stems": "lead,accompaniment", "iterations": 2}
    job = server.finish(server.post("/v1/jobs", files=files, data=fields).json()["id"])
    assert [stem["name"] for stem in job["result"]["stems"]] == ["lead", "accompaniment"]
    rows = server.get(job["result"]["melody"]["csv_url"]).text.splitlines()
    assert (rows[24], rows[25]) == ("0.240000,262.000", "0.250000,0.000")
    assert "262" in json.dumps(server.get(job["result"]["melody"]["url"]).json())

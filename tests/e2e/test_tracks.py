"""Tracks that drop back into an editor: their names, their two sides, and many of them."""

import io
import json
import os
import zipfile

import numpy as np
import pytest
import soundfile
from harness import QUICK, as_flags, clip, mixture, run, to_wav
from rooms import RATE, close_microphones, sdr, separate, talker, warnings_of
from scipy.signal import resample_poly
from test_files import ffmpeg


def conversation(seconds, talkers=2):
    random = np.random.default_rng(0)
    return close_microphones(random, [talker(random, seconds) for _ in range(talkers)])


def files_of(folder):
    return [stem["file"] for stem in json.loads((folder / "result.json").read_text())["stems"]]


def test_naming_input_gives_each_track_its_files_name(tmp_path):
    names = ["a/EP12_Tr1.wav", "b/ep12_tr1.bwf", "a/.Zoë: 1.2?.wav", os.fsdecode(b"a/caf\xe9.wav")]
    for name, channel in zip(names, mixture(channels=4).T, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(to_wav(channel))
    flags = as_flags(QUICK | {"naming": "input"})
    done = run("separate", *names, "-o", "out", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    expected = ["EP12_Tr1.wav", "ep12_tr1 (2).wav", "_Zoë_ 1.2_.wav", "caf_.wav"]
    assert files_of(tmp_path / "out") == expected
    assert all(soundfile.info(tmp_path / "out" / name).frames == 4000 for name in expected)

    before = (tmp_path / names[0]).read_bytes()
    done = run("separate", *names, "-o", "a", "--force", *flags, cwd=tmp_path)
    assert "would be overwritten" in done.stderr and (tmp_path / names[0]).read_bytes() == before


def test_naming_input_reaches_the_zip_and_the_downloads(backend):
    server = backend.serve()
    names = ["../../Песня 100%.wav", "C:\\takes\\result.json"]
    files = [("file", (name, to_wav(side))) for name, side in zip(names, mixture().T, strict=True)]
    reply = server.post("/v1/jobs", files=files, data=QUICK | {"naming": "input"})
    job = server.finish(reply.json()["id"])
    archive = zipfile.ZipFile(io.BytesIO(server.get(job["links"]["archive"]).content))
    listed = [stem["file"] for stem in json.loads(archive.read("result.json"))["stems"]]
    assert listed == ["Песня 100%.wav", "result.wav"]
    download = server.get(job["result"]["stems"][1]["url"])
    assert download.content == archive.read("result.wav") != archive.read(listed[0])
    assert 'filename="result.wav"' in download.headers["Content-Disposition"]


@pytest.mark.parametrize(
    ("stem", "rest"), [("drums", "no_drums"), ("vocals", "accompaniment"), ("no_bass", "bass")]
)
def test_the_residual_beside_one_stem_says_what_it_is(server, tmp_path, stem, rest):
    options = {"stems": stem, "method": "wiener"}
    job = server.finish(server.submit(clip(), options))
    own, residual = job["result"]["stems"]
    assert (residual["name"], residual["alias"]) == ("residual", rest) and "alias" not in own
    by_alias = server.get(f"/v1/jobs/{job['id']}/stems/{rest}")
    assert by_alias.content == server.get(residual["url"]).content
    assert f" - {rest}.wav" in by_alias.headers["Content-Disposition"]
    separate(tmp_path, [mixture()], naming="input", **options)
    assert files_of(tmp_path / "out") == [f"in0 - {stem}.wav", f"in0 - {rest}.wav"]


@pytest.mark.parametrize("pan", [[1, 1], [0.9, -0.4], [0, 1]], ids=["centre", "inverted", "side"])
def test_a_panned_stereo_track_stays_stereo_and_in_place(tmp_path, pan):
    images = conversation(5)
    mix = images.sum(axis=0)
    mix[2 * RATE : 5 * RATE // 2, 0] = 0
    recordings = [np.outer(mix[:, 0], pan), mix[:, 1]]
    result, stems = separate(tmp_path, recordings)
    assert [stem["channels"] for stem in result["stems"]] == [2, 1]
    _, mono = separate(tmp_path, [mix[:, 0], mix[:, 1]])
    assert sdr(np.outer(mono["source1"], pan), stems["source1"]) > 40
    assert not stems["source1"][2 * RATE : 5 * RATE // 2].any()
    level = 10 * np.log10(np.mean(stems["source1"] ** 2))
    assert result["stems"][0]["level_db"] == pytest.approx(level, abs=0.06)


@pytest.mark.release_only
def test_both_sides_of_a_spaced_pair_lose_their_bleed_at_their_own_rate(tmp_path):
    images = conversation(15)
    sides = [np.c_[image[:, 0], np.roll(image[:, 0], n + 1)] for n, image in enumerate(images)]
    own, bleed = (resample_poly(side, 2, 1) for side in sides)
    recordings, rates = [own + bleed, images.sum(axis=0)[:, 1]], [2 * RATE, RATE]
    _, stems = separate(tmp_path, recordings, rates)
    assert stems["source1"].shape == own.shape
    for c in range(2):
        assert sdr(own[:, c], stems["source1"][:, c]) > sdr(own[:, c], recordings[0][:, c]) + 6
    _, stems = separate(tmp_path, recordings, rates, bypass="1")
    np.testing.assert_array_equal(stems["source1"], recordings[0].astype("f4"))
    assert separate(tmp_path, recordings, rates, output="mono")[1]["source1"].ndim == 1


@pytest.mark.release_only
@pytest.mark.parametrize(("loops", "late", "stated"), [(5, 9, 9.4), (5, 15, 14), (1, 3, -5000)])
def test_timecode_says_where_to_look_and_sound_has_the_last_word(tmp_path, loops, late, stated):
    """A loop of 6 s fits at many offsets. Without the loop, a wrong timecode must not mislead."""
    mix = np.tile(conversation(30 // loops).sum(axis=0), (loops, 1))
    midnight = 24 * 3600
    for k, (samples, start) in enumerate([(mix[:, 0], -2), (mix[late * RATE :, 1], stated - 2)]):
        soundfile.write(tmp_path / "plain.wav", samples, RATE, "FLOAT")
        bext = f"-write_bext 1 -metadata time_reference={round(start % midnight * RATE)}"
        ffmpeg(tmp_path, f"-i plain.wav -c copy {bext} {k}.wav")
    assert run("separate", "0.wav", "1.wav", "-o", "out", cwd=tmp_path).returncode == 0
    warning = warnings_of(json.loads((tmp_path / "out/result.json").read_text()))["start_offset"]
    assert warning.startswith("1.wav starts")
    assert float(warning.split()[2]) == pytest.approx(late, abs=0.01)


def in_a_row(count, seconds):
    """Each talker also reaches the microphones on either side. Returns own sound and bleed."""
    random = np.random.default_rng(0)
    own = np.array([talker(random, seconds) for _ in range(count)])
    bleed = sum(0.2 * np.roll(own, (side, 20 + side), (0, 1)) for side in (-1, 1))
    return own, bleed


@pytest.mark.release_only
def test_thirty_two_files_each_lose_their_bleed(server):
    own, bleed = in_a_row(32, 5)
    files = [("file", (f"{k}.wav", to_wav(track))) for k, track in enumerate(own + bleed)]
    job = server.finish(server.post("/v1/jobs", files=files).json()["id"])
    assert job["attempt"] == 1 and job["result"]["scene"]["roles"] == ["microphone"] * 32
    stems = server.stems(job)
    for k in range(32):
        assert sdr(own[k], stems[k]) > sdr(own[k], own[k] + bleed[k]) + 3, k


@pytest.mark.threaded
def test_a_field_recorders_file_gives_tracks_and_keeps_its_mix_and_its_idle_channel(tmp_path):
    tracks = sum(in_a_row(9, 3))
    tracks[2, RATE : 2 * RATE] = 0
    recording = np.c_[tracks.T, tracks.sum(axis=0), 0 * tracks[0]].astype("f4")
    result, stems = separate(tmp_path, [recording], bypass="5", threads=2, iterations=2)
    assert result["scene"]["roles"][9:] == ["mix", "dead"] and "far_bleed" in result["stages"]
    assert "10" in warnings_of(result)["no_own_source"]
    untouched = [(stem == recording[:, k]).all() for k, stem in enumerate(stems.values())]
    assert untouched[4] and untouched[9] and untouched[10] and not untouched[0]
    assert not stems["source3"][RATE : 2 * RATE].any()


@pytest.mark.parametrize(
    "options", [{"stems": "vocals"}, {"sources": 2}, {"output": "images"}, {"method": "mnmf"}, {}]
)
def test_more_than_eight_channels_must_be_tracks(tmp_path, options):
    voice = talker(np.random.default_rng(0), 3)
    (tmp_path / "array.wav").write_bytes(to_wav(np.array([np.roll(voice, k) for k in range(9)]).T))
    done = run("separate", "array.wav", "-o", "out", *as_flags(options), cwd=tmp_path)
    assert done.returncode and "choose up to 8 with the option channels" in done.stderr

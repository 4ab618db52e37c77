"""The file's timeline is the stems' timeline, and its tags are theirs."""

import json
import struct
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from harness import QUICK, as_flags, mixture, run
from rooms import sdr, warnings_of

RATE = 48000
CLICKS = [0.5, 2.5, 4.5]
MASKS = dict.fromkeys(QUICK) | {"method": "wiener"}


def ffmpeg(folder, arguments):
    subprocess.run(f"ffmpeg -v error -y {arguments}", shell=True, cwd=folder, check=True)


def probe(path):
    command = ["ffprobe", "-v", "error", "-show_format", "-show_streams", "-of", "json", path]
    facts = json.loads(subprocess.check_output(command))
    tags = facts["streams"][0].get("tags", {}) | facts["format"].get("tags", {})
    return {name.lower(): text for name, text in tags.items()}, facts["streams"]


def separate(folder, *names, **options):
    """Returns the result and the sum of the stems, which is the recording as stemd read it."""
    done = run("separate", *names, "-o", "out", *as_flags(QUICK | options), cwd=folder)
    assert done.returncode == 0, done.stderr
    result = json.loads((folder / "out/result.json").read_text())
    stems = [soundfile.read(folder / "out" / stem["file"])[0] for stem in result["stems"]]
    return result, stems if "microphone" in result["stems"][0] else sum(stems)


@pytest.fixture
def folder(tmp_path):
    """Holds a.wav: faint noise, with a click at each of CLICKS."""
    samples = 0.02 * np.random.default_rng(0).standard_normal((5 * RATE, 2))
    for seconds in CLICKS:
        samples[int(seconds * RATE) :][:48] = 0.9
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    return tmp_path


def clicks_in(samples):
    loud = np.flatnonzero(np.abs(samples[:, 0]) > 0.4) / RATE
    return loud[np.diff(loud, prepend=-1) > 0.2]


@pytest.mark.parametrize("name", ["x.webm", "x.mkv", "x.mp4", "x.mov", "x.ts"])
def test_a_late_start_and_a_gap_are_silence_in_place(folder, name):
    codec = "libvpx" if name == "x.webm" else "mpeg4"
    picture = "-f lavfi -i color=size=32x32:rate=5:duration=8"
    gap = "-af \"aselect='not(between(t,3,4))'\""
    ffmpeg(folder, f"{picture} -itsoffset 2 -i a.wav {gap} -c:v {codec} -b:a 256k {name}")
    result, heard = separate(folder, name)
    np.testing.assert_allclose(clicks_in(heard), np.add(CLICKS, 2), atol=0.03)
    assert not heard[: int(1.9 * RATE)].any() and not heard[int(3.2 * RATE) : int(3.9 * RATE)].any()
    assert "gaps_filled" in warnings_of(result) and "damaged_input" not in warnings_of(result)


@pytest.mark.parametrize("name", ["x.webm", "x.wma", "x.ts", "x.flac", "x.ogg", "x.mp3"])
def test_damage_keeps_the_timeline_and_is_warned_of(folder, name):
    ffmpeg(folder, f"-i a.wav -b:a 256k {'-cluster_time_limit 500' * ('webm' in name)} {name}")
    _, whole = separate(folder, name)
    data = bytearray((folder / name).read_bytes())
    at = len(data) * 3 // 10
    data[at : at + 7000] = np.random.default_rng(1).bytes(7000)
    (folder / name).write_bytes(data)
    result, heard = separate(folder, name)
    assert clicks_in(heard)[-1] == pytest.approx(clicks_in(whole)[-1], abs=0.03)
    assert "damaged_input" in warnings_of(result)


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_files_joined_with_cat_are_read_whole(folder, kind):
    ffmpeg(folder, f"-i a.wav -metadata title=x b.{kind} && cat b.{kind} b.{kind} > twice")
    _, heard = separate(folder, "twice")
    np.testing.assert_allclose(clicks_in(heard), [*CLICKS, *np.add(CLICKS, 5)], atol=0.03)


def test_joined_files_of_different_formats_are_not_passed_off(folder):
    ffmpeg(folder, "-i a.wav -ar 16000 -ac 1 b.mp3 c.mp3 -ar 16000 b.wav && cat ?.mp3 > mp3")
    result, heard = separate(folder, "mp3", **MASKS)
    assert len(heard) == pytest.approx(10 * 16000, rel=0.03)
    assert "16000 Hz and 1 channel" in warnings_of(result)["format_changes"]
    subprocess.run("cat a.wav b.wav > wav", shell=True, cwd=folder, check=True)
    assert "several WAV files" in run("separate", "wav", "-o", "no", cwd=folder).stderr


def test_a_flac_longer_than_its_header_says_is_read_whole(folder):
    ffmpeg(folder, "-i a.wav a.flac")
    data = bytearray((folder / "a.flac").read_bytes())
    data[22:26] = struct.pack(">I", RATE)
    (folder / "a.flac").write_bytes(data)
    assert len(separate(folder, "a.flac")[1]) == 5 * RATE


def test_sound_tracks_are_chosen_as_a_player_would_or_by_option(folder):
    near, far = mixture(1, rate=RATE).T
    for name, samples in {"1.wav": np.c_[near, far], "2.wav": np.c_[far, near / 2]}.items():
        soundfile.write(folder / name, samples, RATE, "FLOAT")
    defaults = "-disposition:a:0 0 -disposition:a:1 default"
    ffmpeg(folder, f"-i 1.wav -i 2.wav -map 0 -map 1 -c:a copy {defaults} x.mkv")
    result, heard = separate(folder, "x.mkv")
    assert sdr(far, heard[:, 0]) > 80 and "number 2" in warnings_of(result)["several_sound_tracks"]
    result, heard = separate(folder, "x.mkv", audio_track=1)
    assert sdr(near, heard[:, 0]) > 80 and "several_sound_tracks" not in warnings_of(result)
    result, _ = separate(folder, "x.mkv", audio_track="all")
    assert [stem["microphone"] for stem in result["stems"]] == [1, 2]
    refused = run("separate", "x.mkv", "-o", "no", "--audio-track=3", cwd=folder)
    assert "has 2 sound tracks" in refused.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "-f lavfi -i color=size=32x32:rate=25:duration=5 -c:v mpeg2video -f mxf",
        "-ar 16000 -ac 1 -c:a g722 -f wav",
        "-ar 8000 -ac 1 -c:a g726 -f wav",
        "-strict -2 -c:a truehd -f matroska",
        "-ar 384000 -f wav",
    ],
    ids=["mxf", "g722", "g726", "truehd", "384k"],
)
def test_less_common_formats_are_read(folder, arguments):
    ffmpeg(folder, f"-i a.wav {arguments} x")
    result, _ = separate(folder, "x", **MASKS, stems="speech")
    assert result["input"]["seconds"] == pytest.approx(5, abs=0.01)
    assert not {"truncated_input", "damaged_input"} & set(warnings_of(result))


def test_channels_chooses_among_more_than_a_job_takes(tmp_path):
    samples = mixture(0.3, channels=40)
    soundfile.write(tmp_path / "x.wav", samples, 8000, "FLOAT")
    ffmpeg(tmp_path, "-i x.wav -c:a copy x.mkv")
    for name in "x.wav", "x.mkv":
        _, heard = separate(tmp_path, name, channels="16, 9-10")
        assert sdr(samples[:, [15, 8, 9]], heard) > 80
    for channels, cause in {"": "option channels", "41": "only 40", "1,1": "twice"}.items():
        done = run("separate", "x.wav", "-o", "no", f"--channels={channels}", cwd=tmp_path)
        assert cause in done.stderr


def test_each_cut_or_late_file_is_named(folder):
    data = (folder / "a.wav").read_bytes()
    for name in "anna.wav", "ben.wav":
        (folder / name).write_bytes(data[:100000])
    message = warnings_of(separate(folder, "anna.wav", "ben.wav")[0])["truncated_input"]
    assert message.count("anna.wav") == message.count("ben.wav") == 1


def chunks_of(path):
    data, at, chunks = path.read_bytes(), 12, {}
    while at < len(data):
        tag, size = struct.unpack_from("<4sI", data, at)
        chunks[tag] = data[at + 8 : at + 8 + size]
        at += 8 + size + size % 2
    return chunks


IXML = """<?xml version="1.0"?><BWFXML><SPEED><NOTE>fast</NOTE><TIMECODE_RATE>25/1</TIMECODE_RATE>
</SPEED><SCENE>12 &amp; 13</SCENE><NOTE>&lt;wind&gt;</NOTE><FILE_UID>1</FILE_UID><TRACK_LIST>
<TRACK><INTERLEAVE_INDEX>2</INTERLEAVE_INDEX><NAME>Lav &lt;Zoë&gt;</NAME></TRACK>
<TRACK><INTERLEAVE_INDEX>1</INTERLEAVE_INDEX><NAME>Boom</NAME></TRACK></TRACK_LIST></BWFXML> """


@pytest.mark.parametrize("stem_format", ["wav", "wav24"])
def test_a_broadcast_wavs_time_and_track_names_reach_the_stems(folder, stem_format):
    bext = "-write_bext 1 -metadata time_reference=4147200123 -metadata originator=F8"
    ffmpeg(folder, f"-t 1 -i a.wav {bext} x.wav")
    text = IXML.encode()
    with open(folder / "x.wav", "ab") as file:
        file.write(b"iXML" + struct.pack("<I", len(text)) + text)
    expected = {"images": ["Boom", "Lav <Zoë>"], "tracks": ["Lav <Zoë>"]}
    for output, names in expected.items():
        separate(folder, "x.wav", output=output, format=stem_format)
        tags, _ = probe(folder / "out/source2.wav")
        assert (tags["time_reference"], tags["encoded_by"]) == ("4147200123", "F8")
        ixml = ElementTree.fromstring(chunks_of(folder / "out/source2.wav")[b"iXML"])
        assert [name.text for name in ixml.iterfind("TRACK_LIST/TRACK/NAME")] == names
        assert (ixml.findtext("SCENE"), ixml.findtext("NOTE")) == ("12 & 13", "<wind>")
        assert ixml.findtext("SPEED/TIMECODE_RATE") == "25/1" and ixml.find("FILE_UID") is None


def test_a_cameras_timecode_becomes_the_time_reference(folder):
    picture = "-f lavfi -i color=size=32x32:rate=25:duration=1"
    ffmpeg(folder, f"-t 1 -i a.wav {picture} -c:v mpeg4 -timecode 01:00:00:05 x.mov")
    separate(folder, "x.mov")
    assert probe(folder / "out/source1.wav")[0]["time_reference"] == str(round(3600.2 * RATE))


@pytest.mark.parametrize("stem_format", ["wav", "flac", "mp3", "opus"])
def test_tags_and_cover_reach_the_stems_as_text(folder, stem_format):
    given = {"title": 'Песня; "a" = $(b) %s', "artist": "Zoë", "album": "絆"}
    ffmpeg(folder, "-f lavfi -i color=size=16x16 -frames:v 1 cover.png")
    tags = " ".join(f"-metadata {name}='{text}'" for name, text in given.items())
    ffmpeg(folder, f"-t 1 -i a.wav -i cover.png -map 0 -map 1 -c:v copy {tags} x.mp3")
    separate(folder, "x.mp3", format=stem_format)
    found, streams = probe(stem := folder / f"out/source1.{stem_format}")
    assert given.items() <= found.items()
    if stem_format in ("flac", "mp3"):
        assert streams[1]["disposition"]["attached_pic"]
        assert (folder / "cover.png").read_bytes() in stem.read_bytes()

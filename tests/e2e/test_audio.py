"""The files that people really have, through both the command line and HTTP."""

import io
import json
import subprocess
import zipfile
from dataclasses import dataclass, field

import numpy as np
import pytest
import soundfile
from harness import QUICK, clip, mixture, run, samples_of, to_wav

RATE = 48000
ORIGINAL = mixture(0.7, rate=RATE)


@dataclass
class Outcome:
    error: str = ""
    result: dict = field(default_factory=dict)
    stems: list = field(default_factory=list)  # the files' bytes

    @property
    def warnings(self):
        return {warning["code"] for warning in self.result["warnings"]}

    def total(self):
        assert not self.error
        return sum(samples_of(stem).astype(np.float64) for stem in self.stems)


def outcome_of(read):
    result = json.loads(read("result.json"))
    return Outcome(result=result, stems=[read(stem["file"]) for stem in result["stems"]])


@pytest.fixture(params=["cli", "http"])
def separate(request, tmp_path_factory):
    """Takes {name: content} and options."""

    def by_cli(files, **options):
        folder = tmp_path_factory.mktemp("job")
        for name, content in files.items():
            (folder / name).write_bytes(content)
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        done = run("separate", *files, "-o", "out", *flags, cwd=folder)
        if done.returncode == 0:
            return outcome_of(lambda name: (folder / "out" / name).read_bytes())
        assert "Sanitizer" not in done.stderr and not list(folder.glob("out/*"))
        return Outcome(error=done.stderr)

    def by_http(files, **options):
        parts = [("file", item) for item in files.items()]
        reply = request.getfixturevalue("server").post("/v1/separate", files=parts, data=options)
        if reply.ok:
            return outcome_of(zipfile.ZipFile(io.BytesIO(reply.content)).read)
        assert 400 <= reply.status_code < 500, reply.text
        return Outcome(error=reply.json()["detail"])

    return by_cli if request.param == "cli" else by_http


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    """ORIGINAL as phones, browsers and editors store it."""
    folder = tmp_path_factory.mktemp("encoded")
    (folder / "in").write_bytes(to_wav(ORIGINAL, RATE))
    command = """ffmpeg -v error -i in -f lavfi -i color=size=32x32:duration=1 -map 0 flac.flac
        -map 0 -b:a 320k mp3.mp3 -map 0 -b:a 320k -live 1 webm.webm
        -c:v mpeg4 -b:a 500k video.mp4"""
    subprocess.run(command.split(), cwd=folder, check=True)
    return {path.stem: path.read_bytes() for path in folder.iterdir()}


def error_db(actual, expected):
    assert actual.shape == expected.shape
    return 10 * np.log10(np.sum((actual - expected) ** 2) / np.sum(expected**2.0) + 1e-30)


@pytest.mark.parametrize("kind", ["mp3", "webm", "video"])
def test_compressed_input_keeps_its_length_and_timing(separate, encoded, kind):
    outcome = separate({"misnamed.wav": encoded[kind]}, **QUICK)
    assert error_db(outcome.total(), ORIGINAL) < -6  # a shift by one sample gives +3 dB
    assert outcome.warnings <= {"short_input"}


def test_a_truncated_file_is_not_passed_off_as_whole(separate, encoded):
    for kind in ("in", "flac", "mp3"):
        outcome = separate({kind: encoded[kind][: len(encoded[kind]) * 2 // 3]}, **QUICK)
        assert "truncated_input" in outcome.warnings
    assert "cut short" in separate({"video.mp4": encoded["video"][:9000]}, **QUICK).error


def test_errors_name_the_file_and_the_cause(separate):
    assert "nothing.wav is empty" in separate({"nothing.wav": b""}, **QUICK).error
    assert "notes.wav is not audio" in separate({"notes.wav": b"to do\n"}, **QUICK).error
    assert "33 channels" in separate({"a.wav": clip(channels=33)}, **QUICK).error
    three = {"a.wav": clip(channels=3)}
    assert "at most 2 channels" in separate(three, **QUICK, format="mp3").error


def test_microphone_files_give_tracks_that_name_them(separate):
    near, far = mixture(1).T
    name = 'Песня 絆 "live".wav'
    files = {name: to_wav(np.stack([near, -near], axis=1)), "b.wav": to_wav(far[:6000])}
    outcome = separate(files, **QUICK)
    assert [stem["input"] for stem in outcome.result["stems"][:2]] == [name, "b.wav"]
    assert samples_of(outcome.stems[0]).shape == (len(near), 2)
    assert samples_of(outcome.stems[0]).std() > near.std() / 3
    assert len(samples_of(outcome.stems[1])) == 6000
    assert "opposite_polarity" in outcome.warnings


@pytest.mark.parametrize(
    ("stem_format", "most_error_db"),
    [("wav16", -60), ("wav24", -90), ("flac", -90), ("mp3", -6), ("opus", -6)],
)
def test_loud_stems_fit_every_format_with_one_gain(separate, stem_format, most_error_db):
    outcome = separate({"loud.wav": to_wav(20 * ORIGINAL, RATE)}, **QUICK, format=stem_format)
    gain = outcome.result["gain"]
    assert gain < 1 and "gain_reduced" in outcome.warnings
    assert max(np.abs(samples_of(stem)).max() for stem in outcome.stems) <= 1
    assert error_db(outcome.total(), gain * 20 * ORIGINAL) < most_error_db


ODD_RECORDINGS = {
    "four samples": (np.array([2, 3, -16411, 1019], np.float32), 44100),
    "50 ms at 192 kHz": (mixture(0.05, rate=192000), 192000),
    "eight channels": (mixture(0.3, channels=8), 8000),
    "very quiet": (1e-7 * mixture(), 8000),
    "clipped and offset": (np.clip(50 * mixture() + 0.5, -1, 1), 11025),
}


@pytest.mark.parametrize("kind", ODD_RECORDINGS)
def test_odd_recordings_separate_with_no_options(separate, kind):
    samples, rate = ODD_RECORDINGS[kind]
    outcome = separate({"odd.wav": to_wav(samples, rate)})
    assert error_db(outcome.total(), samples) < -90
    assert {soundfile.info(io.BytesIO(stem)).samplerate for stem in outcome.stems} == {rate}


def test_the_length_limit_holds_while_decoding(serve, tmp_path):
    command = ["ffmpeg", "-i", "-", "-f", "flac", "-"]  # a pipe gets no stated length
    flac = subprocess.run(command, input=clip(5), capture_output=True, check=True).stdout
    (tmp_path / "long.flac").write_bytes(flac)
    done = run("separate", "long.flac", "-o", ".", "--max-seconds=4", cwd=tmp_path)
    assert done.returncode != 0 and "limit of 4 seconds" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["long.flac"]
    reply = serve(max_seconds=4).upload(flac, path="/v1/separate")
    assert reply.json()["code"] == "limit_exceeded"


@pytest.mark.release_only
def test_encoding_several_stems_at_once_gives_the_same_bytes(tmp_path):
    (tmp_path / "in.wav").write_bytes(clip(1))
    for threads in (1, 3):
        flags = ["--method=wiener", "--format=opus", f"--threads={threads}"]
        assert (
            run("separate", tmp_path / "in.wav", "-o", tmp_path / str(threads), *flags).returncode
            == 0
        )
    stems = sorted((tmp_path / "1").glob("*.opus"))
    assert len(stems) == 4
    assert all(stem.read_bytes() == (tmp_path / "3" / stem.name).read_bytes() for stem in stems)

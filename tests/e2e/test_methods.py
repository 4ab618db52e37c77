"""What `auto` chooses, what the shipped models achieve, and what forced methods warn of."""

import numpy as np
import pytest
import soundfile
from harness import ROOT, run
from rooms import sdr, separate, warnings_of

pytestmark = pytest.mark.release_only

DEMO, DEMO_RATE = soundfile.read(ROOT / "demo" / "duo.flac")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return separate(tmp_path_factory.mktemp("demo"), [DEMO], DEMO_RATE)


def test_with_no_options_the_demo_is_demixed_into_vocals_and_drums(demo):
    result, stems = demo
    assert (result["method"], list(stems)) == ("idlma", ["vocals", "drums"])
    assert "room" in result["reason"]
    assert sdr(DEMO, sum(stems.values())) > 90


def test_the_options_used_repeat_the_job(demo, tmp_path):
    result, stems = demo
    options = {name: str(value).lower() for name, value in result["options"].items()}
    _, again = separate(tmp_path, [DEMO], DEMO_RATE, **options)
    assert np.array_equal(again["vocals"], stems["vocals"])


def test_blind_demixing_agrees_with_the_network_guided_result(demo, tmp_path):
    _, blind = separate(tmp_path, [DEMO], DEMO_RATE, method="fastmnmf")
    assert max(sdr(demo[1]["vocals"], stem) for stem in blind.values()) > 12


def test_a_studio_mix_of_the_stems_is_masked_and_comes_apart(demo, tmp_path):
    vocals = demo[1]["vocals"][:, :1] * [1, 1]
    mix = vocals + demo[1]["drums"][:, :1] * [1.2, 0.6]
    result, stems = separate(tmp_path, [mix], DEMO_RATE, stems="Vocals")
    assert (result["method"], list(stems)) == ("wiener", ["vocals", "residual"])
    assert sdr(vocals, stems["vocals"]) > sdr(vocals, mix) + 12
    forced, _ = separate(tmp_path, [mix], DEMO_RATE, method="idlma", iterations=1)
    assert "method=wiener" in warnings_of(forced)["unsuitable_method"]


def test_two_voices_are_demixed(demo, tmp_path):
    voice = demo[1]["vocals"]
    other = np.roll(voice, len(voice) // 3, axis=0)[:, ::-1]
    result, stems = separate(tmp_path, [voice + other], DEMO_RATE)
    assert result["options"]["model"] == "speech" and "talkers" in result["reason"]
    assert max(sdr(voice, stem) for stem in stems.values()) > 10
    _, blind = separate(tmp_path, [voice + other], DEMO_RATE, method="ilrma")
    assert max(sdr(voice, stem) for stem in blind.values()) > 10
    forced, _ = separate(tmp_path, [voice + other], DEMO_RATE, method="wiener", sources=2)
    assert "method=ilrma" in warnings_of(forced)["unsuitable_method"]


def test_mono_is_masked_and_cannot_be_demixed(demo, tmp_path):
    result, stems = separate(tmp_path, [DEMO[:, 0]], DEMO_RATE, stems="vocals,accompaniment")
    assert result["method"] == "wiener"
    assert sdr(demo[1]["vocals"][:, 0], stems["vocals"]) > 7
    done = run("separate", tmp_path / "in0.wav", "-o", tmp_path / "no", "--method=ilrma")
    assert done.returncode and "1 channel" in done.stderr and "method=wiener" in done.stderr


@pytest.mark.parametrize("method", ["idlma", "wiener", "duong", "fastmnmf", "mnmf"])
def test_vector_code_agrees_with_the_plain_path(tmp_path, method):
    options = {"method": method, "iterations": None if method == "wiener" else 4}
    clip = [DEMO[: 5 * DEMO_RATE]]
    _, plain = separate(tmp_path, clip, DEMO_RATE, env={"STEMD_CPU": "plain"}, **options)
    for level in ["avx2", "avx512"]:
        _, fast = separate(tmp_path, clip, DEMO_RATE, env={"STEMD_CPU": level}, **options)
        assert sdr(np.array(list(plain.values())), np.array(list(fast.values()))) > 35

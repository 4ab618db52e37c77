"""Speech with no options: what the scene finds, one voice in noise, and who spoke when."""

import numpy as np
import pytest
from acoustics import taking_turns
from rooms import sdr, separate, warnings_of
from scipy.signal import lfilter
from scoring import SWAY, band, check, mixed, on_an_array, on_close_microphones, talkers
from sources import full_band_talker, talker


def background(kind, rate, seconds):
    time = np.arange(rate * seconds) / rate
    sound = {
        "noise": lambda: lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=len(time))),
        "hum": lambda: sum(np.sin(2 * np.pi * 50 * k * time + k * k) / k for k in range(1, 20)),
        "music": lambda: sum(band(["bass", "drums", "other"], rate, seconds)),
    }[kind]()
    return 0.5 * sound / sound.std()


def only_commercial(result):
    return result["models"] and all(model["commercial_use"] for model in result["models"])


@pytest.mark.parametrize(
    ("kind", "rate", "floor"), [("noise", 48000, 11.5), ("hum", 16000, 11), ("music", 16000, 7.6)]
)
def test_one_voice_is_lifted_out_of_its_background(tmp_path, kind, rate, floor):
    voice = full_band_talker(rate, 10) if rate > 16000 else talker(1, rate, 10)
    mix, parts, _ = mixed([voice, background(kind, rate, 10)])
    result, stems = separate(tmp_path, [mix], rate)
    assert result["scene"] == {"content": "speech", "capture": "mono", "sources": 1}
    assert list(stems) == ["speech", "background"] and only_commercial(result)
    assert "talkers stay together" in result["reason"]
    pairs = zip(parts, stems.values(), strict=True)
    check([sdr(part, stem) - sdr(part, mix) for part, stem in pairs], floor)


@pytest.mark.parametrize(
    ("count", "microphones", "names"),
    [
        (1, 2, ["speech", "background"]),
        (2, 4, ["source1", "source2", "residual"]),
        (4, 2, ["source1", "source2", "source3", "source4"]),
    ],
)
def test_there_is_a_stem_for_each_talker_found(tmp_path, count, microphones, names):
    mix, images, _ = mixed(on_an_array(talkers(count, 16000, 10), 16000, microphones))
    result, stems = separate(tmp_path, [mix], 16000)
    assert result["scene"] == {"content": "speech", "capture": "microphones", "sources": count}
    assert list(stems) == names and only_commercial(result)
    for image in images:
        assert max(sdr(image, stem) for stem in stems.values()) > min(sdr(image, mix) + 6, 15)
    for entry, stem in zip(result["stems"], stems.values(), strict=True):
        assert entry["level_db"] == pytest.approx(10 * np.log10(np.mean(stem**2)), abs=0.06)


def test_mono_output_has_each_talker_at_their_own_microphone(tmp_path):
    voices = taking_turns(talkers(2, 16000, 12), 16000)
    mix, images, _ = mixed(on_close_microphones(voices, 16000))
    result, stems = separate(tmp_path, [mix], 16000, output="mono")
    assert result["scene"] == {"content": "speech", "capture": "close_microphones", "sources": 2}
    for k, stem in enumerate(stems.values()):
        assert stem.shape == (len(mix),) and sdr(images[k, :, k], stem) > 25


def read_turns(path, names, length, rate):
    spoken = np.zeros((len(names), length), bool)
    for line in path.read_text().splitlines():
        kind, recording, _, start, seconds, _, _, name, _, _ = line.split(" ")
        assert (kind, recording) == ("SPEAKER", "in0")
        first = round(float(start) * rate)
        spoken[names.index(name), first : first + round(float(seconds) * rate)] = True
    return spoken


@pytest.mark.parametrize("tracks", [True, False], ids=["tracks", "array"])
def test_turns_say_who_spoke_when_and_nobody_in_a_pause(tmp_path, tracks):
    gates = np.array(taking_turns(np.ones((2, 20 * 16000)), 16000))
    gates[:, 8 * 16000 : 12 * 16000] = 0
    voices = gates * talkers(2, 16000, 20)
    place = on_close_microphones(voices, 16000) if tracks else on_an_array(voices, 16000, 2, SWAY)
    mix, _, _ = mixed(place, noise_db=-30)
    result, stems = separate(tmp_path, mix.T if tracks else [mix], 16000)
    spoken = read_turns(tmp_path / "out" / result["turns"]["file"], list(stems), len(mix), 16000)
    truth = gates > 0
    error = min(np.sum(found != truth) for found in (spoken, spoken[::-1])) / truth.sum()
    print(f" {100 * error:.1f} % without a collar", end=" ")
    assert error < 0.2
    assert spoken.all(axis=0).any() and not spoken[:, 9 * 16000 : 11 * 16000].any()


@pytest.mark.parametrize(
    ("count", "method", "advice"),
    [(2, "auxiva", None), (3, "auxiva", "cacgmm"), (3, "cacgmm", None), (2, "imm", "speech")],
)
def test_only_a_forced_method_that_cannot_suit_gets_a_warning(tmp_path, count, method, advice):
    mix, _, _ = mixed(on_an_array(talkers(count, 16000, 6), 16000, 2))
    result, _ = separate(tmp_path, [mix], 16000, method=method)
    warning = warnings_of(result).get("unsuitable_method")
    assert advice in warning if advice else warning is None


def test_a_band_is_music_and_has_no_turns(tmp_path):
    parts = zip(band(["bass", "drums", "other"], 16000, 8), [0.7, 1.0, 0.3], strict=True)
    mix, _, _ = mixed([np.outer(dry, [np.cos(pan), np.sin(pan)]) for dry, pan in parts], -90)
    result, stems = separate(tmp_path, [mix], 16000, stems="instrumental,vocals")
    assert result["scene"] == {"content": "music", "capture": "studio", "sources": None}
    assert sdr(mix, stems["instrumental"]) > 15 and "turns" not in result
    assert {m["name"]: m["commercial_use"] for m in result["models"]} == {
        "voice": True,
        "music": False,
    }

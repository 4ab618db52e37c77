"""Tracks as they really arrive: late, muted, out of step, and not all of them microphones."""

import re

import numpy as np
import pytest
import soundfile
from harness import run
from rooms import RATE, close_microphones, sdr, separate, talker, warnings_of
from scipy.signal import resample_poly

pytestmark = pytest.mark.release_only
TIMING = {"start_offset", "clock_drift", "dropped_samples"}


def show(seconds, talkers=2, seed=0):
    """For each microphone, what it hears and what it should, as the rows of one array."""
    random = np.random.default_rng(seed)
    images = close_microphones(random, [talker(random, seconds) for _ in range(talkers)])
    tone = 2e-5 * random.standard_normal(images.shape[1:])
    return [
        np.array([images.sum(axis=0)[:, k], images[k, :, k]]) + tone[:, k] for k in range(talkers)
    ]


def span(start, end):
    return slice(int(start * RATE), int(end * RATE))


def cleaned(folder, tracks, **options):
    result, stems = separate(folder, [track[0] for track in tracks], **options)
    assert [len(stem) for stem in stems.values()] == [track.shape[1] for track in tracks]
    return result, list(stems.values())


def assert_clean(tracks, stems, *spans):
    for track, stem in zip(tracks, stems, strict=True):
        for part in spans or [slice(None)]:
            assert sdr(track[1, part], stem[part]) > 22


def test_a_recorder_that_ran_for_minutes_before_the_others(tmp_path):
    tracks = show(30, 3)
    idle = 2e-5 * np.random.default_rng(1).standard_normal(400 * RATE)
    tracks[1] = np.c_[[idle, idle], tracks[1]]
    result, stems = cleaned(tmp_path, tracks)
    assert re.search(r"(400\.0|399\.9)\d\d s", warnings_of(result)["start_offset"])
    assert_clean(tracks, stems)


def test_the_others_are_still_cleaned_after_one_recorder_stops(tmp_path):
    random = np.random.default_rng(2)
    dry = [talker(random, 130) for _ in range(3)]
    dry[2][span(29, 130)] = 0
    images = close_microphones(random, dry)
    tracks = [np.array([images.sum(axis=0)[:, k], images[k, :, k]]) for k in range(3)]
    tracks[2] = tracks[2][:, span(0, 30)]
    assert_clean(tracks, cleaned(tmp_path, tracks)[1])


@pytest.mark.parametrize(("losers", "seconds"), [([0], 0.02), ([2], 0.3), ([0, 1], 4)])
def test_dropped_samples(tmp_path, losers, seconds):
    tracks = show(70, 3)
    for k in losers:
        tracks[k] = np.delete(tracks[k], span(30, 30 + seconds), axis=1)
    result, stems = cleaned(tmp_path, tracks)
    assert TIMING & set(warnings_of(result)) == {"dropped_samples"}
    assert f"lacks {seconds:.3f} s" in warnings_of(result)["dropped_samples"]
    assert_clean(tracks, stems, span(0, 28), span(36, 70))


def test_each_stem_keeps_its_files_rate(tmp_path):
    tracks = [resample_poly(track, 2, 1, axis=1) for track in show(20)]
    tracks[1] = resample_poly(tracks[1], 441, 160, axis=1)[:, 44100:]
    result, stems = cleaned(tmp_path, tracks, rate=[16000, 44100])
    for stem, rate, seconds in zip(result["stems"], [16000, 44100], [20, 19], strict=True):
        assert soundfile.info(tmp_path / "out" / stem["file"]).samplerate == stem["rate"] == rate
        assert stem["seconds"] == seconds
    assert_clean([tracks[0][:, 32000:], tracks[1]], [stems[0][32000:], stems[1]])
    refused = run("separate", *sorted(tmp_path.glob("in*")), "-o", tmp_path, "--output=images")
    assert refused.returncode and "one sample rate" in refused.stderr


def test_align_none_takes_the_files_as_they_are(tmp_path):
    tracks = show(15)
    tracks[1] = tracks[1][:, RATE:]
    result, _ = cleaned(tmp_path, tracks, align="none")
    assert not TIMING & set(warnings_of(result)) and "align" not in result["stages"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_roles_do_not_depend_on_order_or_gain(tmp_path, seed):
    random = np.random.default_rng(seed)
    first, second = show(30)
    guest = talker(random, 30)
    feed = talker(random, 30) * (np.arange(30 * RATE) // (5 * RATE) % 2)
    feed += 1e-5 * random.standard_normal(len(feed))
    for track, leak in zip(
        [first, second], close_microphones(random, [feed] * 3)[2].T, strict=False
    ):
        track[0] += leak
    mix, dead = 0.7 * first[0] + 0.2 * second[0], np.zeros(30 * RATE)
    others = {"unrelated": guest, "clean": feed, "mix": mix, "dead": dead}
    roles = np.array(["microphone", "microphone", *others])
    tracks = np.array([first, second, *([samples] * 2 for samples in others.values())])
    order = random.permutation(len(roles))
    tracks = tracks[order] * 10 ** random.uniform(-1, 0, (len(roles), 1, 1))
    result, stems = cleaned(tmp_path, tracks)
    scene = result["scene"]
    assert (scene["capture"], scene["sources"]) == ("close_microphones", 4)
    assert scene["roles"] == list(roles[order])
    assert not TIMING & set(warnings_of(result))
    for track, stem, role in zip(tracks, stems, roles[order], strict=True):
        if role == "microphone":
            assert sdr(track[1], stem) > 20
        else:
            assert np.array_equal(stem, track[0].astype("f4"))


def test_a_bypassed_track_is_untouched_but_still_cleans_the_other(tmp_path):
    tracks = show(15)
    result, stems = cleaned(tmp_path, tracks, bypass="2")
    assert np.array_equal(stems[1], tracks[1][0].astype("f4"))
    assert result["stems"][1]["bleed_removed_db"] == 0
    assert_clean(tracks[:1], stems[:1])
    for value, message in [("3", "only 2 tracks"), ("1,x", "not 'x'")]:
        refused = run("separate", *tmp_path.glob("in*"), "-o", tmp_path, "--bypass", value)
        assert refused.returncode and message in refused.stderr


def test_a_mute_stays_silent_and_spoils_nothing_else(tmp_path):
    tracks = show(40)
    tracks[1][:, span(12, 27)] = 0
    _, stems = cleaned(tmp_path, tracks)
    assert not stems[1][span(12, 27)].any()
    assert_clean(tracks, stems, span(0, 11), span(28, 40))


def test_hum_an_offset_a_click_and_a_line_up_tone_come_back_as_they_were(tmp_path):
    time = np.arange(40 * RATE) / RATE
    tracks = [np.c_[np.zeros((2, 10 * RATE)), track] for track in show(30)]
    for k, track in enumerate(tracks):
        track[:, span(0, 10)] = 0.2 * np.sin(2 * np.pi * 1000 * time[span(0, 10)])
        track += 0.002 * np.sin(2 * np.pi * 100.02 * time + k) + 0.1 * k
    tracks[0][:, 20 * RATE] = 3
    _, stems = cleaned(tmp_path, tracks)
    for track, stem in zip(tracks, stems, strict=True):
        assert np.sum((stem - track[1]) ** 2) < 0.02 * np.sum((track[0] - track[1]) ** 2)

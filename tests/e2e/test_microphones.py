"""One file a microphone: bleed, offsets, drift, silent talkers, and long recordings."""

import re

import numpy as np
import pytest
from rooms import RATE, close_microphones, sdr, separate, talker, warnings_of
from scipy.signal import fftconvolve, firwin, resample


def conversation(seconds, seed=0):
    random = np.random.default_rng(seed)
    return close_microphones(random, [talker(random, seconds) for _ in range(2)])


@pytest.mark.release_only
def test_each_track_keeps_only_its_own_talker(tmp_path):
    images = conversation(20)
    result, stems = separate(tmp_path, images.sum(axis=0).T, method="ilrma")
    assert [stem["input"] for stem in result["stems"]] == ["in0.wav", "in1.wav"]
    assert not result["warnings"]
    for k in range(2):
        assert sdr(images[k, :, k], stems[f"source{k + 1}"]) > 25


@pytest.mark.release_only
@pytest.mark.parametrize("late", [0, 1])
def test_a_recorder_that_started_late_keeps_its_own_timing(tmp_path, late):
    images, missed = conversation(22), int(4.37 * RATE)
    starts = [missed * (k == late) for k in range(2)]
    tracks = [images.sum(axis=0)[starts[k] :, k] for k in range(2)]
    result, stems = separate(tmp_path, tracks, method="ilrma")
    assert re.search(r"4\.3[67]\d s", warnings_of(result)["start_offset"])
    for k in range(2):
        assert len(stems[f"source{k + 1}"]) == len(tracks[k])
        assert sdr(images[k, missed:, k], stems[f"source{k + 1}"][missed - starts[k] :]) > 25
    alone = slice(missed - 2 * RATE)
    assert sdr(tracks[1 - late][alone], stems[f"source{2 - late}"][alone]) > 60


def on_another_clock(samples, ppm):
    return resample(samples, round(len(samples) * (1 + 1e-6 * ppm)))


def muffled(images):
    """As a recorder's own filter leaves them: with nothing just below half the rate."""
    return fftconvolve(images, firwin(101, 0.85)[None, :, None], "same", axes=1)


@pytest.mark.release_only
@pytest.mark.parametrize(("seconds", "ppm", "missed"), [(25, 5, 0), (25, -200, 0), (125, 40, 9000)])
def test_a_recorder_whose_clock_drifts_keeps_its_own_timing(tmp_path, seconds, ppm, missed):
    images = muffled(conversation(seconds))
    mix = images.sum(axis=0)
    own = [images[0, :, 0], on_another_clock(images[1, :, 1], ppm)[missed:]]
    tracks = [mix[:, 0], on_another_clock(mix[:, 1], ppm)[missed:]]
    result, stems = separate(tmp_path, tracks)
    said = re.search(r"runs ([\d.]+) ppm (\w+)", warnings_of(result)["clock_drift"])
    assert abs(float(said[1]) - abs(ppm)) < 0.6
    assert said[2] == ("faster" if ppm > 0 else "slower")
    assert sdr(own[0][missed:], stems["source1"][missed:]) > 25
    assert sdr(own[1], stems["source2"]) > 25
    assert list(map(len, stems.values())) == list(map(len, tracks))


@pytest.mark.threaded
def test_images_from_drifting_recorders_still_add_up(tmp_path):
    mix = conversation(75).sum(axis=0)
    tracks = [mix[5000:, 0], on_another_clock(mix[:, 1], 100)]
    result, stems = separate(tmp_path, tracks, method="auxiva", iterations=2, output="images")
    assert {"clock_drift", "start_offset"} <= set(warnings_of(result))
    for channel, track in enumerate(tracks):
        assert sdr(track, sum(stems.values())[:, channel]) > 90


@pytest.mark.release_only
def test_a_talker_who_never_speaks_leaves_the_other_whole(tmp_path):
    image = conversation(20)[1]
    noise = 1e-5 * np.random.default_rng(1).standard_normal(image.shape)
    result, stems = separate(tmp_path, (image + noise).T, method="ilrma")
    assert sdr(image[:, 1], stems["source2"]) > 50
    assert sdr((image + noise)[:, 0], stems["source1"]) > 100
    assert "no_own_source" in warnings_of(result)


@pytest.mark.release_only
def test_bleed_removed_is_near_the_truth_and_room_tone_stays(tmp_path):
    random = np.random.default_rng(4)
    dry = [talker(random, 24) * (np.arange(24 * RATE) // (4 * RATE) % 2 == k) for k in range(2)]
    mix = close_microphones(random, dry).sum(axis=0)
    tone = 0.01 * mix.std() * random.standard_normal(mix.shape)
    result, stems = separate(tmp_path, (mix + tone).T)
    other = slice(5 * RATE, 8 * RATE)
    left, tone = stems["source1"][other], tone[other, 0]
    pieces = 10 * np.log10(left.reshape(12, -1).var(axis=1) / tone.var())
    assert np.abs(pieces).max() < 3
    fall = 10 * np.log10(mix[other, 0].var() / left.var())
    assert fall < result["stems"][0]["bleed_removed_db"] < fall + 8


@pytest.mark.release_only
def test_sources_that_cannot_be_told_apart_get_a_warning(tmp_path):
    random = np.random.default_rng(5)
    crowd = close_microphones(random, [talker(random, 10) for _ in range(8)])[2:, :, :2]
    result, _ = separate(tmp_path, [crowd.sum(axis=0)], method="ilrma")
    assert "poor_separation" in warnings_of(result)


@pytest.mark.release_only
def test_stems_keep_their_talkers_through_minutes_of_silence(tmp_path):
    random = np.random.default_rng(2)
    dry = [talker(random, 300) for _ in range(2)]
    dry[0][110 * RATE : 250 * RATE] = 0
    for samples in dry:
        samples[: 65 * RATE] = 0
    images = close_microphones(random, dry)
    images[:, : 64 * RATE] = 0
    result, stems = separate(tmp_path, [images.sum(axis=0)], method="ilrma")
    assert len({cost["block"] for cost in result["costs"]}) > 4
    assert not stems["source1"][: 40 * RATE].any()
    # Short spans, so that a click at a seam or one swapped block would show.
    for start in range(66 * RATE, 298 * RATE, 2 * RATE):
        span = slice(start, start + 2 * RATE)
        assert sdr(images[1, span], stems["source2"][span]) > 15, start / RATE


@pytest.mark.release_only
@pytest.mark.parametrize("entries", [(0, 70, 130), (130, 0, 70), (70, 130, 0), (130, 70, 0)])
def test_talkers_who_join_late_get_their_own_tracks(tmp_path, entries):
    random = np.random.default_rng(3)
    dry = [talker(random, 170) for _ in entries]
    for samples, entry in zip(dry, entries, strict=True):
        samples[: entry * RATE] = 0
    images = close_microphones(random, dry)
    mix = images.sum(axis=0) + 1e-5 * random.standard_normal(images.shape[1:])
    _, stems = separate(tmp_path, mix.T, iterations=5)
    for k in range(len(entries)):
        assert sdr(images[k, :, k], stems[f"source{k + 1}"]) > 20

"""Scores `stemd separate`, with default options, against true stems."""

import numpy as np
import pytest
from acoustics import CENTRE, Room, around, taking_turns
from rooms import sdr, separate
from scoring import (
    SWAY,
    band,
    check,
    check_images,
    check_tracks,
    mixed,
    on_an_array,
    on_close_microphones,
    talkers,
)
from sources import full_band_talker, talker


def test_a_voice_and_drums_in_a_room(tmp_path):
    names = ["vocals", "drums"]
    check_images(
        tmp_path, on_an_array(band(names, 44100, 20), 44100, 2), 44100, 19.3, "idlma", names
    )


def test_three_instruments_on_two_microphones(tmp_path):
    names = ["vocals", "other", "drums"]
    check_images(
        tmp_path, on_an_array(band(names, 16000, 20), 16000, 2), 16000, 8.8, "duong", names
    )


def test_two_still_talkers(tmp_path):
    voices = [full_band_talker(48000, 20), talker(1, 48000, 20)]
    check_images(tmp_path, on_an_array(voices, 48000, 2), 48000, 22.8, "idlma")


def test_three_talkers_on_three_microphones(tmp_path):
    check_images(tmp_path, on_an_array(talkers(3, 16000, 25), 16000, 3), 16000, 23.9, "idlma")


def test_three_talkers_on_two_microphones(tmp_path):
    images = on_an_array(talkers(3, 16000, 12), 16000, 2, t60=0.2)
    check_images(tmp_path, images, 16000, 10.9, "cacgmm")


def test_two_still_talkers_with_a_microphone_each(tmp_path):
    voices = taking_turns([full_band_talker(48000, 30), talker(1, 48000, 30)], 48000)
    check_tracks(tmp_path, on_close_microphones(voices, 48000), 48000, 29.5)


def test_three_still_talkers_with_a_microphone_each_over_several_blocks(tmp_path):
    voices = taking_turns(talkers(3, 16000, 100), 16000)
    check_tracks(tmp_path, on_close_microphones(voices, 16000), 16000, 38.2)


def test_two_moving_talkers_with_a_microphone_each(tmp_path):
    voices = taking_turns([full_band_talker(48000, 24), talker(1, 48000, 24)], 48000)
    check_tracks(tmp_path, on_close_microphones(voices, 48000, SWAY), 48000, 17.7)


def test_two_moving_talkers(tmp_path):
    check_images(tmp_path, on_an_array(talkers(2, 16000, 24), 16000, 2, SWAY), 16000, 14.1, "idlma")


def test_a_moving_voice_and_guitar(tmp_path):
    names = ["vocals", "other"]
    images = on_an_array(band(names, 16000, 20), 16000, 2, SWAY)
    check_images(tmp_path, images, 16000, 11.2, "idlma", names)


def test_ten_talkers_with_a_microphone_each(tmp_path):
    voices = [np.roll(talker(n % 4, 16000, 36), n * 50000) for n in range(10)]
    images = on_close_microphones(taking_turns(voices, 16000), 16000, 0, 1.5, 0.12)
    check_tracks(tmp_path, images, 16000, 18.2)


def test_a_drum_kit(tmp_path):
    drums = band(["kick", "snare", "hihat", "toms"], 44100, 16)
    check_tracks(tmp_path, on_close_microphones(drums, 44100, 0, 0.4, 0.06), 44100, 10.5)


@pytest.mark.parametrize("place", [CENTRE + [0, 1.2, 1], around(20, 0.4)], ids=["room", "second"])
def test_a_microphone_with_no_source_of_its_own_is_left_alone(tmp_path, place):
    room = Room(0.3, [around(20, 0.55), place, around(200, 0.55)], 16000)
    voices = taking_turns(talkers(2, 16000, 20), 16000)
    mix, images, tone = mixed(
        [room.record(dry, around(20 + 180 * n, 0.7), SWAY, n) for n, dry in enumerate(voices)]
    )
    _, stems = separate(tmp_path, mix.T, 16000)
    assert sdr(mix[:, 1], stems["source2"]) > 100
    pairs = [((images[n] + tone)[:, 2 * n], stems[f"source{2 * n + 1}"]) for n in range(2)]
    check(
        [sdr(truth, stem) - sdr(truth, mix[:, 2 * n]) for n, (truth, stem) in enumerate(pairs)], 18
    )


def test_talk_after_a_jingle_with_a_click_and_an_offset(tmp_path):
    jingle = np.outer(sum(band(["bass", "drums", "other"], 16000, 8)), [0.03, 0.04])
    mix, images, _ = mixed(on_an_array(talkers(2, 16000, 16), 16000, 2))
    flawed = np.r_[jingle, mix] + [0.1, -0.05]
    flawed[-1000, 0] = 5
    _, stems = separate(tmp_path, [flawed], 16000)
    talk = [stem[len(jingle) : -2000] for stem in stems.values()]
    gains = [
        max(sdr(image, stem - stem.mean(axis=0)) for stem in talk) - sdr(image, mix)
        for image in images[:, :-2000]
    ]
    check(gains, 21.3)


def test_named_stems_find_their_tracks(tmp_path):
    voices = band(["drums", "vocals"], 16000, 12)
    mix, images, _ = mixed(on_close_microphones(voices, 16000))
    result, stems = separate(tmp_path, mix.T, 16000, stems="vocals,drums")
    assert [stem["input"] for stem in result["stems"]] == ["in1.wav", "in0.wav"]
    check([sdr(images[1, :, 1], stems["vocals"]) - sdr(images[1, :, 1], mix[:, 1])], 15.1)


def test_unnamed_stems_of_a_song_keep_their_sources_when_the_louder_one_changes(tmp_path):
    voice, drums = band(["vocals", "drums"], 16000, 100)
    swell = np.linspace(1, 0.2, len(voice))
    mix, images, _ = mixed([voice * swell, drums * swell[::-1]])
    _, stems = separate(tmp_path, [mix], 16000, method="wiener", sources=2)
    for span in slice(0, 320000), slice(-320000, None):
        assert sdr(images[0, span], stems["source1"][span]) > 0


def test_a_studio_mix_with_one_channel_a_sample_late(tmp_path):
    names, pans = ["vocals", "bass", "drums", "other"], [0.8, 0.7, 1.0, 0.3]
    parts = zip(band(names, 44100, 20), pans, strict=True)
    images = [np.c_[np.cos(pan) * dry, np.sin(pan) * np.roll(dry, 1)] for dry, pan in parts]
    check_images(tmp_path, images, 44100, 10.3, "wiener", names)


@pytest.mark.parametrize(
    ("pans", "floor"), [([0.8, 0.7, 1.0, 0.3], 10.3), (None, 6.7)], ids=["stereo", "mono"]
)
def test_a_studio_mix(tmp_path, pans, floor):
    names = ["vocals", "bass", "drums", "other"]
    gains = [[np.cos(pan), np.sin(pan)] for pan in pans] if pans else [[1]] * 4
    images = [np.outer(dry, gain) for dry, gain in zip(band(names, 44100, 20), gains, strict=True)]
    check_images(tmp_path, [image.squeeze() for image in images], 44100, floor, "wiener", names)

"""Runs the guides' commands as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from harness import BINARY, ROOT, environment
from rooms import RATE, close_microphones
from sources import talker

pytestmark = pytest.mark.release_only

GUIDES = ROOT / "docs" / "guides"
KEY = "a-key-of-a-fair-length"


def blocks_of(guide, language):
    return re.findall(rf"```{language}\n(.*?)```", (GUIDES / f"{guide}.md").read_text(), re.S)


def write_recordings(folder):
    random = np.random.default_rng(0)
    dry = [0.05 * talker(k, RATE, 6) * (np.arange(6 * RATE) // (3 * RATE) == k) for k in range(2)]
    mix = close_microphones(random, dry).sum(axis=0)
    song, rate = soundfile.read(ROOT / "demo" / "duo.flac", frames=80000)
    (folder / "album").mkdir()
    talk = {"host": mix[:, 0], "guest": mix[:, 1], "street": mix[:, 0], "interview": mix}
    for name, samples in (talk | {"recorder": mix[:, [0, 1, 0]]}).items():
        soundfile.write(folder / f"{name}.wav", samples, RATE)
    for name in ("song.mp3", "album/1.flac"):
        soundfile.write(folder / name, song[:, :1] * [1, 0.8], rate)


@pytest.mark.parametrize(
    "guide, made",
    [
        ("podcast", ["clean/guest.wav", "one-kept/source2.wav", "tracks/source2.wav"]),
        ("interview", ["talkers/source1.flac", "talkers/turns.rttm", "cleaned/speech.wav"]),
        ("karaoke", ["guide.mp3", "backings/1/instrumental.wav", "tune/melody.csv"]),
        ("back-end", ["stems.zip", "source1.wav"]),
    ],
)
def test_a_guides_commands_make_its_files(tmp_path, serve, guide, made):
    write_recordings(tmp_path)
    env = environment(PATH=f"{Path(BINARY).parent}:{os.environ['PATH']}", no_proxy="*")
    if guide == "back-end":
        env |= {"URL": serve(keys=[KEY]).url, "KEY": KEY}
    for language, runner in (("sh", ["sh", "-ec"]), ("python", [sys.executable, "-c"])):
        for block in blocks_of(guide, language):
            subprocess.run([*runner, block], cwd=tmp_path, env=env, check=True)
    assert all((tmp_path / name).stat().st_size for name in made)


def test_every_link_in_the_docs_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("models/*/*.md")]
    for page in pages:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert not anchor or anchor in anchors, (page, path, anchor)

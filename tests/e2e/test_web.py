"""The web page, in headless Chromium against the real server."""

import functools
import http.server
import io
import json
import os
import subprocess
import threading
import zipfile

import numpy as np
import pytest
import soundfile
from browser import Browser
from harness import QUICK, SLOW, clip, mixture, samples_of, to_wav, until
from rooms import close_microphones, talker
from scipy import signal
from selenium.webdriver.common.keys import Keys
from test_guides import KEY, blocks_of

pytestmark = pytest.mark.release_only

RATE = 8000
HOSTILE_NAME = '<img src=x onerror=alert(1)> Песня; "it\'s" $(false).wav'


@pytest.fixture(scope="module")
def chromium():
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def page(chromium, tmp_path):
    (tmp_path / "downloads").mkdir()
    folder = str(tmp_path / "downloads")
    chromium.command("Browser.setDownloadBehavior", behavior="allow", downloadPath=folder)
    yield chromium
    chromium.driver.get("about:blank")
    assert chromium.faults() == []


def save(path, content):
    path.write_bytes(content)
    return path


def download(page, selector, tmp_path):
    """Returns the name and the content."""
    folder = tmp_path / "downloads"
    page.click(selector)
    (path,) = until(lambda: [p for p in folder.glob("[!.]*") if p.suffix != ".crdownload"])
    content = path.read_bytes()
    path.unlink()
    return path.name, content


def locate(heard, expected, tolerance=1e-4):
    """Asserts that `heard` is an unbroken piece of `expected`, and returns where, in seconds."""
    mono = expected.reshape(len(expected), -1).mean(axis=1, dtype=np.float64)
    energies = signal.fftconvolve(mono**2, np.ones(len(heard)), "valid")
    distances = energies - 2 * signal.fftconvolve(mono, heard[::-1], "valid")
    start = int(distances.argmin())
    assert np.abs(mono[start : start + len(heard)] - heard).max() < tolerance < heard.std()
    return start / RATE


def test_upload_play_solo_and_download(page, server, tmp_path):
    original = mixture(30)
    page.open(server.url)
    page.separate(save(tmp_path / "mix.wav", to_wav(original)), **QUICK)
    page.await_player()
    first, second = server.stems(server.job(page.job_id()))[:2]
    assert len(page.colours(".lane canvas")) > 2

    page.click(".play")
    assert locate(page.listen(RATE + 500), original) < 2  # across a seam between two chunks
    page.click("[aria-label='Solo Source 2']")
    locate(page.listen(500), second)
    page.click(".hear-original")
    locate(page.listen(500), original)
    page.click("[aria-label='Solo Source 2']")
    page.click("[aria-label='Mute Source 2']")
    page.find("[aria-label='Gain Source 1']").send_keys(Keys.ARROW_LEFT * 12)
    page.click(".ruler")
    assert 15 < locate(page.listen(500), first * 10 ** (-6 / 20)) < 19

    page.click(".show-spectrogram")
    until(lambda: len(page.colours(".lane canvas")) > 500)
    name, content = download(page, "[aria-label='Download Source 1']", tmp_path)
    assert name == "mix - source1.wav" and np.array_equal(samples_of(content), first)
    _, content = download(page, "#archive", tmp_path)
    assert {"source2.wav", "result.json"} < set(zipfile.ZipFile(io.BytesIO(content)).namelist())


def test_tracks_in_flac_compare_with_their_microphones(page, server, tmp_path):
    microphones = mixture(20).T
    paths = [save(tmp_path / f"mic{i}.wav", to_wav(track)) for i, track in enumerate(microphones)]
    page.open(server.url)
    page.separate(*paths, **QUICK, format="flac")
    page.await_player()
    page.click("[aria-label='Solo mic1']")
    page.click(".play")
    locate(page.listen(500), server.stems(server.job(page.job_id()))[1])
    page.click(".hear-original:enabled")
    locate(page.listen(500), microphones[1])


def test_a_podcast_is_lined_up_named_bypassed_and_saved_as_heard(page, server, tmp_path):
    random = np.random.default_rng(0)
    dry = [talker(random, 24) * (np.arange(24 * RATE) // (4 * RATE) % 3 == k) for k in range(3)]
    host, guest, third = close_microphones(random, dry).sum(axis=0).T.astype(np.float32)
    tracks = {"1 host": host, "2 guest": guest[2 * RATE :], "3 third": third}
    paths = [save(tmp_path / f"{name}.wav", to_wav(track)) for name, track in tracks.items()]
    page.open(server.url)
    page.fill(*paths)
    page.click("#goal-bleed")
    page.click("[aria-label='Leave 3 third.wav as it is']")
    page.click("#submit")
    page.await_player()
    job = server.job(page.job_id())
    assert job["options"] == {"output": "tracks", "bypass": "3"}
    assert "Bleed down" in page.text("[aria-label='1 host']")
    assert "Unchanged" in page.text("[aria-label='3 third']")

    page.click("[aria-label='Mute 3 third']")
    page.click("[aria-label='Bypass 2 guest']:enabled")
    name, content = download(page, ".save-mix", tmp_path)
    late = round(job["result"]["stems"][1]["start_seconds"] * RATE)
    assert name == "1 host - mix.wav" and abs(late - 2 * RATE) < 80
    expected = server.stems(job)[0] + np.resize(np.pad(tracks["2 guest"], (late, 80)), len(host))
    assert np.abs(samples_of(content)[: len(host)] - expected).max() < 1e-6


def test_speech_is_cleaned_with_its_turns_drawn_and_models_are_listed(page, server, tmp_path):
    page.open(server.url)
    page.await_text("#model-names", "music-open")
    page.fill(save(tmp_path / "talk.wav", to_wav(talker(np.random.default_rng(0), 3))))
    page.click("#goal-speech")
    page.click("#submit")
    page.await_text("[aria-label=Speech]", "Speaks for 0:0")
    assert download(page, "#turns-file", tmp_path)[1].startswith(b"SPEAKER talk ")


@pytest.mark.parametrize(
    ("stem_format", "rate", "tolerance"),
    [("wav16", 8000, 1e-6), ("wav24", 8000, 1e-6), ("flac", 8000, 1e-6), ("flac", 44101, 1e-6),
     ("mp3", 8000, 1e-4), ("mp3", 22050, 1e-4), ("mp3", 44100, 1e-4), ("opus", 44100, 1e-3)],
)  # fmt: skip
def test_any_piece_of_a_stem_is_read_exactly(page, server, stem_format, rate, tolerance, tmp_path):
    samples = mixture(12, rate=rate)
    samples[2 * rate : 7 * rate] = 0  # so that bytes and time do not advance together
    audio = to_wav(samples, rate)
    if rate > 22050:  # with a cover longer than the page's first read
        picture = "-f lavfi -i nullsrc=size=200x200:duration=0.01,geq=255*random(0):255*random(0)"
        command = f"ffmpeg -v error -i - {picture} -c:v png -disposition:v attached_pic x.flac"
        subprocess.run(command.split(), input=audio, cwd=tmp_path, check=True)
        audio = (tmp_path / "x.flac").read_bytes()
        assert b"PNG" in audio[:1000]
    job = server.finish(server.submit(audio, {**QUICK, "format": stem_format}))
    expected = np.pad(server.stems(job)[0][:, 1], 1000)
    starts = [*np.random.default_rng(0).integers(len(expected) - 2000, size=12), -500]
    starts = [*map(int, starts), len(expected) - 2700]
    read = """const [{stems, input}, starts] = arguments;
        const {stemBytes} = await import("/web/api.js");
        const {openStem} = await import("/web/sources.js");
        const source = await openStem(stemBytes(stems[0]), input.seconds), pieces = [];
        for (const start of starts) pieces.push([...(await source.read(start, 700))[1]]);
        return pieces;"""
    page.open(server.url)
    for start, piece in zip(starts, page.script(read, job["result"], starts), strict=True):
        error = np.abs(piece - expected[start + 1000 :][:700])[max(-start, 0) :]
        assert error.max() < tolerance, start


def test_progress_costs_reload_cancel_and_delete(page, serve, tmp_path):
    server = serve()
    page.open(server.url)
    page.separate(save(tmp_path / "slow.wav", clip(20)), **SLOW)
    page.await_text("#job-detail", "%")
    latest = until(lambda: page.text("#cost-value"))
    until(lambda: page.text("#cost-value") != latest)
    job_id = page.job_id()

    page.open(server.url)
    page.await_text("#recent", "slow.wav\nRunning")
    page.click("#recent a")
    page.await_text("#cost-value", "iteration")
    page.click("#cancel-job")
    page.await_text("#job-notices", "Cancelled")
    assert server.job(job_id)["status"] == "cancelled"

    page.click("#delete")
    page.click("#confirm-delete")
    page.find("#no-jobs")
    page.open(f"{server.url}/#{job_id}")
    page.await_text("#job-notices", "This job is gone")


def test_an_upload_shows_progress_and_can_be_cancelled(page, serve, tmp_path):
    server = serve()
    page.open(server.url)
    page.fill(save(tmp_path / "big.wav", clip(100)))
    page.throttle(200_000)
    try:
        page.click("#submit")
        page.await_text("#upload-detail", "s left")
        page.click("#cancel-upload")
    finally:
        page.throttle()
    page.find("#submit")
    assert "big.wav" in page.text("#files")
    assert server.get("/v1/jobs").json()["jobs"] == []


def test_errors_warnings_and_names_are_text(page, server, tmp_path):
    page.open(server.url)
    page.separate(save(tmp_path / HOSTILE_NAME, b"These are words, not sounds."), **QUICK)
    page.await_text("#form-error, #job-notices", f"{HOSTILE_NAME} is not audio")
    assert page.all("img[onerror]") == []

    page.open(server.url)
    page.separate(save(tmp_path / HOSTILE_NAME, clip(2)[:-999]), **QUICK)
    page.await_text("#job-notices", f"{HOSTILE_NAME} is cut short")
    assert page.text("#job-title") == HOSTILE_NAME
    page.await_text("#recent", HOSTILE_NAME)
    assert page.all("img[onerror]") == []

    environment = {"PATH": os.environ["PATH"]}
    subprocess.run(page.text("#curl"), shell=True, check=True, cwd=tmp_path, env=environment)
    result = json.loads(zipfile.ZipFile(tmp_path / "stems.zip").read("result.json"))
    assert result["input"]["files"] == [HOSTILE_NAME]
    assert QUICK.items() <= result["options"].items()


def test_a_key_is_asked_for_and_the_keyboard_suffices(page, serve, tmp_path):
    key = "a-key-of-a-fair-length"
    server = serve(keys=[key])
    page.open(f"{server.url}/#{server.submit(clip(30))}")
    page.find("#key")
    page.press("wrong", Keys.ENTER)
    page.find("#key-error")
    page.press(key, Keys.ENTER)
    page.await_player()
    page.driver.refresh()
    page.await_player()
    assert key not in page.driver.page_source and "$STEMD_API_KEY" in page.text("#curl")

    page.press(Keys.ARROW_RIGHT, "2", " ")
    until(lambda: page.position() > 3.2)
    assert len(page.all(".solo[aria-pressed=true]")) == 1
    page.press(Keys.TAB, Keys.ENTER)
    until(lambda: list((tmp_path / "downloads").glob("*.zip")))


def test_goals_set_the_options_of_the_method(page, server):
    page.open(server.url)
    page.click("#goal-four")
    page.click("#advanced summary")
    assert page.find("#option-stems").get_property("value") == "vocals,bass,drums,other"
    page.click("#goal-melody")
    offered = {field.get_property("id") for field in page.all("[id^=option-]:enabled")}
    options = server.get("/v1/methods").json()["options"]
    assert offered == {f"option-{o['name']}" for o in options if "imm" in o["methods"]}


def test_the_demo_separates_and_fits_a_phone(page, server):
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
    page.command("Emulation.setDeviceMetricsOverride", **phone)
    try:
        page.open(server.url)
        page.click("#demo")
        page.await_player()
        assert page.script("return document.documentElement.scrollWidth") <= 360
    finally:
        page.command("Emulation.clearDeviceMetricsOverride")
    assert [lane.get_attribute("aria-label") for lane in page.all(".lane")][:2] == [
        "Vocals",
        "Drums",
    ]


def test_the_melody_is_drawn_over_the_lead(page, server):
    seconds = np.arange(2 * RATE) / RATE
    lead = 0.2 * signal.sawtooth(2 * np.pi * (220 + 20 * seconds) * seconds)
    audio = to_wav(lead[:, None] + 0.2 * mixture(2))
    page.open(f"{server.url}/#{server.submit(audio, {'method': 'imm', 'iterations': 5})}")
    page.await_player()
    until(lambda: (0x5F, 0xF5, 0xDC, 0xFF) in page.colours(".lane canvas"))


@pytest.mark.parametrize(
    ("minutes", "stem_format"),
    [
        (10, "wav"),
        pytest.param(60, "wav", marks=pytest.mark.slow),
        pytest.param(60, "mp3", marks=pytest.mark.slow),
        pytest.param(60, "flac", marks=pytest.mark.slow),
    ],
)
def test_a_long_result_is_not_fetched_whole(page, server, minutes, stem_format):
    upload = io.BytesIO()
    soundfile.write(upload, np.tile(mixture(60), (minutes, 1)), RATE, "PCM_16", format="WAV")
    job_id = server.submit(upload.getvalue(), {**QUICK, "format": stem_format})
    until(lambda: server.job(job_id, wait=30)["finished_at"], seconds=10 * minutes)
    job = server.finish(job_id)
    page.open(f"{server.url}/#{job['id']}")
    page.await_player()
    page.click(".ruler")
    page.click(".play")
    assert page.listen(RATE).std() > 0.005
    assert page.position() == pytest.approx(30 * minutes, rel=0.02)

    fetched = """return performance.getEntriesByType("resource")
        .filter(entry => entry.initiatorType == "fetch").map(entry => entry.encodedBodySize)"""
    sizes = page.script(fetched)
    assert max(sizes) < 1e6 and sum(sizes) < 25e6 * len(job["result"]["stems"])
    server.request("DELETE", f"/v1/jobs/{job['id']}")


@pytest.fixture
def other_site(tmp_path):
    """Starts sites that serve an empty folder's listing, and gives their origins."""
    sites = []

    def start():
        folder = str(tmp_path / "downloads")
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
        sites.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=sites[-1].serve_forever, args=(0.02,)).start()
        return f"http://127.0.0.1:{sites[-1].server_port}"

    yield start
    for site in sites:
        site.shutdown()
        site.server_close()


def test_only_listed_origins_may_use_the_api(page, serve, other_site):
    listed, unlisted = other_site(), other_site()
    server = serve(cors_origins=listed)
    separate = """const [url, audio] = arguments;
        const body = new FormData();
        body.append("file", new Blob([new Uint8Array(audio)]), "mix.wav");
        return fetch(`${url}/v1/separate?method=auxiva&iterations=1`,
                     {method: "POST", body, headers: {Accept: "application/json"}})
            .then(reply => reply.json())
            .then(job => fetch(url + job.result.stems[0].url, {headers: {Range: "bytes=-4"}}))
            .then(reply => reply.headers.get("Content-Range"), error => error.name);"""
    page.open(unlisted)
    assert page.script(separate, server.url, list(clip(0.1))) == "TypeError"
    assert server.get("/v1/jobs").json()["jobs"] == []
    assert "CORS" in " ".join(page.faults())
    page.open(listed)
    assert page.script(separate, server.url, list(clip(0.1))).startswith("bytes ")


def test_the_guides_page_plays_a_job_without_the_key(page, serve, other_site):
    site = other_site()
    server = serve(cors_origins=site, keys=[KEY])
    (script,) = blocks_of("back-end", "js")
    page.open(site)
    page.script(f"{script}; play(...arguments)", server.url, server.upload(clip(2)).json())
    durations = "return [...document.querySelectorAll('audio')].map(audio => audio.duration)"
    until(lambda: page.script(durations) == [2, 2])

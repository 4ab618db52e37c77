"""Stems, archives and melodies."""

import contextlib
import io
import json
import os
import sqlite3
import time
import zipfile

import numpy as np
import pytest
from harness import QUICK, as_flags, clip, run, samples_of, until


@pytest.fixture(scope="module")
def job(server):
    return server.finish(server.submit(clip(5)))


def test_one_call_gives_what_the_command_line_writes(server, tmp_path):
    (tmp_path / "mix.wav").write_bytes(clip())
    flags = as_flags(QUICK)
    assert run("separate", tmp_path / "mix.wav", "-o", tmp_path / "out", *flags).returncode == 0
    response = server.upload(path="/v1/separate")
    archive = zipfile.ZipFile(io.BytesIO(response.content))
    assert archive.testzip() is None
    assert sorted(archive.namelist()) == sorted(os.listdir(tmp_path / "out"))
    ours = json.loads(archive.read("result.json"))
    theirs = json.loads((tmp_path / "out" / "result.json").read_text())
    assert {**ours, "timings": None} == {**theirs, "timings": None}
    for stem in ours["stems"]:
        written = (tmp_path / "out" / stem["file"]).read_bytes()
        np.testing.assert_array_equal(samples_of(archive.read(stem["file"])), samples_of(written))
    job = server.get(response.headers["Location"]).json()
    assert {**job["result"], "stems": None} == {**ours, "stems": None}


def test_one_call_gives_the_job_to_those_who_ask_for_json(server):
    options = {**QUICK, "format": "flac"}
    job = server.upload(
        None, options, "/v1/separate", headers={"Accept": "application/json"}
    ).json()
    stem = server.get(job["result"]["stems"][0]["url"])
    assert (stem.headers["Content-Type"], stem.content[:4]) == ("audio/flac", b"fLaC")


def test_one_call_reports_a_failed_job_as_its_error(server):
    response = server.upload(clip(channels=1), path="/v1/separate")
    assert (response.status_code, response.json()["code"]) == (422, "unsuitable_audio")
    job = server.get(response.headers["Location"]).json()
    assert job["error"]["detail"] == response.json()["detail"]
    assert server.get(job["links"]["archive"]).status_code == 409


@pytest.mark.parametrize("part", ["stems/source1", "archive"])
def test_ranges_head_and_etags(server, job, part):
    url = f"/v1/jobs/{job['id']}/{part}"
    whole = server.get(url)
    size, etag = len(whole.content), whole.headers["ETag"]
    head = server.request("HEAD", url)
    assert (head.headers["Content-Length"], head.headers["ETag"]) == (str(size), etag)
    random = np.random.default_rng(0)
    spans = {f"{a}-{b}": (a, b) for a, b in np.sort(random.integers(size, size=(8, 2)))}
    spans |= {"5-": (5, size - 1), "-7": (size - 7, size - 1), f"0-{size * 2}": (0, size - 1)}
    for asked, (first, last) in spans.items():
        part = server.get(url, headers={"Range": f"bytes={asked}", "If-Range": etag})
        assert part.status_code == 206
        assert part.headers["Content-Range"] == f"bytes {first}-{last}/{size}"
        assert part.content == whole.content[first : last + 1]
    beyond = server.get(url, headers={"Range": f"bytes={size}-"})
    assert (beyond.status_code, beyond.headers["Content-Range"]) == (416, f"bytes */{size}")
    stale = server.get(url, headers={"Range": "bytes=0-1", "If-Range": '"other"'})
    assert stale.content == whole.content
    cached = server.get(url, headers={"If-None-Match": f'"other", W/{etag}'})
    assert (cached.status_code, cached.content) == (304, b"")
    expected = ('"other"', f"W/{etag}", f'"other", {etag}', "*")
    statuses = [server.get(url, headers={"If-Match": tags}).status_code for tags in expected]
    assert statuses == [412, 412, 200, 200]


def test_what_is_missing_is_named(server, job):
    base = job["links"]["self"]
    assert "source1, source2" in server.get(f"{base}/stems/vocals").json()["detail"]
    assert "imm" in server.get(f"{base}/melody").json()["detail"]
    assert "no such route" in server.get(f"{base}/melody.json").json()["detail"]
    assert server.get("/v1/jobs/" + "0" * 32).status_code == 404
    refused = server.request("PUT", base)
    assert (refused.status_code, refused.headers["Allow"]) == (405, "GET, HEAD, DELETE")


def test_a_melody_steers_imm_and_comes_back_as_json_and_csv(server):
    files = {"file": ("a.wav", clip()), "melody": ("m.csv", "0,220\n0.25,220\n0.5,220\n")}
    response = server.post("/v1/jobs", files=files, data={"method": "imm", "iterations": 2})
    job = server.finish(response.json()["id"])
    points = server.get(job["result"]["melody"]["url"]).json()["melody"]
    table = server.get(job["result"]["melody"]["csv_url"]).content
    rows = [line.split(",") for line in table.decode().splitlines() if line[0].isdigit()]
    assert [[p["seconds"], p["hz"]] for p in points] == [[float(a), float(b)] for a, b in rows]
    assert np.median([abs(point["hz"]) for point in points]) == pytest.approx(220, rel=0.03)
    archive = zipfile.ZipFile(io.BytesIO(server.get(job["links"]["archive"]).content))
    assert archive.read("melody.csv") == table
    assert archive.namelist() == ["lead.wav", "accompaniment.wav", "melody.csv", "result.json"]
    negotiated = server.get(job["result"]["melody"]["url"], headers={"Accept": "text/csv"})
    assert (negotiated.headers["Content-Type"], negotiated.content) == ("text/csv", table)
    assert 'filename="a - melody.csv"' in negotiated.headers["Content-Disposition"]
    until(lambda: 'route="GET /v1/jobs/{id}/melody.csv"' in server.get("/metrics").text)


def test_a_job_whose_stems_are_gone_says_so(serve):
    server = serve()
    job = server.finish(server.submit())
    until(lambda: "1" not in server.files())  # the janitor has been
    folder = next(server.data.rglob("source1.wav")).parent
    (folder.parent / "kept").touch()  # or the janitor's last step removes the job's emptied folder
    folder.rename(server.data / "elsewhere")
    assert server.finish(job["id"], "failed")["error"]["code"] == "result_lost"
    assert server.get(job["links"]["archive"]).status_code == 410
    (server.data / "elsewhere").rename(folder)
    assert server.job(job["id"]) == job


def set_first_stems_size(server, size):
    """It grows as a sparse file."""
    os.truncate(next(server.data.rglob("source1.wav")), size)
    change(
        server,
        f"""files_json = json_set(files_json, '$."source1.wav".size', {size})""",
    )


def change(server, assignments):
    with contextlib.closing(sqlite3.connect(server.data / "stemd.db")) as database, database:
        database.execute(f"UPDATE stemd_jobs SET {assignments}")


def test_a_download_outlasts_its_jobs_expiry(serve):
    server = serve(lease_seconds=2, retention_seconds=200)
    job = server.finish(server.submit())
    set_first_stems_size(server, 50_000_000)  # more than the sockets hold
    with server.get(job["links"]["archive"], stream=True) as download:
        change(server, "expires_ms = 1, tidy_ms = 1")
        assert server.get(job["links"]["self"]).status_code == 404
        time.sleep(3)
        assert len(download.content) == int(download.headers["Content-Length"])
    until(lambda: not server.files())


class RemoteFile(io.RawIOBase):
    def __init__(self, server, url):
        self.server, self.url, self.position = server, url, 0
        self.size = int(server.request("HEAD", url).headers["Content-Length"])

    def seekable(self):
        return True

    def seek(self, offset, whence=0):
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def read(self, count=-1):
        end = self.size if count < 0 else self.position + count
        wanted = {"Range": f"bytes={self.position}-{end - 1}"}
        content = self.server.get(self.url, headers=wanted).content if count else b""
        self.position += len(content)
        return content


def test_an_archive_over_4_gb_is_valid(serve):
    server = serve()
    job = server.finish(server.submit())
    second = server.get(job["result"]["stems"][1]["url"]).content
    set_first_stems_size(server, size := 5 * 2**30)  # stands in for an hour of eight channels
    archive = zipfile.ZipFile(RemoteFile(server, job["links"]["archive"]))
    assert archive.getinfo("source1.wav").file_size == size
    assert archive.open("source1.wav").read(4) == b"RIFF"
    assert archive.read("source2.wav") == second

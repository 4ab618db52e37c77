"""Behind real nginx, under a path prefix, with a read timeout shorter than the job."""

import contextlib
import io
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from browser import Browser
from dependencies import Nginx
from harness import QUICK, SLOW, clip, free_port, until

READ_TIMEOUT = 3


@pytest.fixture
def behind_nginx(serve, tmp_path):
    """Gives the server and the proxy."""
    with contextlib.ExitStack() as cleanup:

        def start(shipped, read_timeout=60, **settings):
            port = free_port()
            server = serve(**{"public_url": f"http://127.0.0.1:{port}/stemd/"} | settings)
            proxy = Nginx(tmp_path, server, port, shipped, read_timeout)
            cleanup.callback(proxy.close)
            return server, proxy

        yield start


def queued_job(server):
    return until(lambda: server.get("/v1/jobs?status=queued").json()["jobs"])[0]["id"]


@pytest.mark.threaded
@pytest.mark.parametrize("shipped", [pytest.param(True, marks=pytest.mark.release_only), False])
def test_a_job_longer_than_the_read_timeout_returns_its_zip(behind_nginx, shipped):
    server, proxy = behind_nginx(shipped, READ_TIMEOUT, keys=["k"], keepalive_seconds=0.2)
    blocker = server.start_slow_job(5)
    large_result = QUICK | {"iterations": 700}  # over one deflate block
    with ThreadPoolExecutor() as pool:
        as_zip = pool.submit(proxy.upload, clip(), large_result, "/v1/separate")
        polled = pool.submit(proxy.job, queued_job(server), wait=50)
        as_json = pool.submit(
            proxy.upload, path="/v1/separate", headers={"Accept": "application/json"}
        )
        time.sleep(READ_TIMEOUT + 0.5)
        server.post(f"/v1/jobs/{blocker}/cancel")
    reply, job = as_zip.result(), polled.result()
    assert reply.headers["Location"] == job["links"]["self"] == f"{proxy.url}/v1/jobs/{job['id']}"
    assert "mix - stems.zip" in reply.headers["Content-Disposition"]
    assert as_json.result().json()["status"] == "succeeded"

    def files_in(content):
        archive = zipfile.ZipFile(io.BytesIO(content))
        return {name: archive.read(name) for name in archive.namelist()}

    stored = files_in(proxy.get(job["links"]["archive"]).content)
    assert files_in(reply.content) == stored
    assert len(stored["result.json"]) > 65535
    # This reader takes the entries as they come, without the directory at the end.
    streamed = subprocess.run(["bsdtar", "-xOf", "-"], input=reply.content, capture_output=True)
    assert (streamed.returncode, streamed.stdout) == (0, b"".join(files_in(reply.content).values()))


@pytest.mark.parametrize("shipped", [True, False])
def test_a_reply_that_has_begun_breaks_if_its_job_fails_and_cancels_if_left(behind_nginx, shipped):
    server, proxy = behind_nginx(shipped, keys=["k"], keepalive_seconds=0.1, workers=0)
    doomed = proxy.upload(path="/v1/separate", stream=True)
    server.post(doomed.headers["Location"].removeprefix(proxy.url) + "/cancel")
    with pytest.raises(requests.RequestException):
        b"".join(doomed.iter_content(1000))
    left = proxy.upload(clip(), SLOW, "/v1/separate", stream=True)
    left.close()
    until(lambda: proxy.get(left.headers["Location"]).json()["status"] == "cancelled")


@pytest.mark.parametrize("shipped", [True, False])
def test_a_server_without_keys_answers_no_proxy_unless_open(behind_nginx, shipped):
    server, proxy = behind_nginx(shipped)
    assert "--open" in proxy.get("/v1/jobs").json()["detail"]
    for header in ("Forwarded", "Via", "X-Forwarded-For", "X-Real-IP"):
        assert server.get("/v1/jobs", headers={header: "x"}).json()["code"] == "forbidden_host"
    server.stop()
    server.start(listen=f"127.0.0.1:{server.port}", open=True)
    assert proxy.upload(headers={"Origin": proxy.url.removesuffix("/stemd")}).status_code == 202
    assert proxy.upload(headers={"Origin": "http://elsewhere.example"}).status_code == 403


def test_with_keys_the_page_needs_no_setting_behind_a_proxy_that_rewrites_host(behind_nginx):
    _, proxy = behind_nginx(False, keys=["k"], public_url=None)
    origin = {"Origin": "http://stems.example"}
    assert proxy.get("/web/app.js", headers=origin | {"Authorization": None}).ok
    assert proxy.upload(headers=origin).status_code == 202
    preflight = origin | {"Access-Control-Request-Method": "POST"}
    assert proxy.request("OPTIONS", "/v1/jobs", headers=preflight).status_code == 403


@pytest.mark.release_only
def test_the_page_works_under_a_prefix(behind_nginx, tmp_path):
    server, proxy = behind_nginx(True, READ_TIMEOUT, keys=["the-key"], keepalive_seconds=0.2)
    (recording := tmp_path / "mix.wav").write_bytes(clip(20))  # over nginx's default body limit
    page = Browser()
    try:
        page.open(f"{proxy.url}/")
        page.find("#key").send_keys("the-key\n")
        blocker = server.start_slow_job(5)
        page.separate(recording, **QUICK)
        job_id = page.job_id()
        time.sleep(READ_TIMEOUT + 0.5)
        server.post(f"/v1/jobs/{blocker}/cancel")
        page.await_player()
        assert len(page.colours(".lane canvas")) > 2
        link = page.find("#archive").get_attribute("href")
        assert page.faults() == []
    finally:
        page.driver.quit()
    assert link.startswith(f"{proxy.url}/v1/jobs/{job_id}/archive?")
    assert proxy.get(link, headers={"Authorization": None}).content[:2] == b"PK"
    log = (tmp_path / "stemd.log").read_text()
    assert log.count("/events") == 1 and "signature" not in log


@pytest.mark.release_only
def test_a_connection_stays_open_between_requests_for_longer_than_a_stall(serve):
    server = serve(client_timeout=1, idle_seconds=30)
    with server.connect() as connection:
        for pause in (1.8, 0):
            connection.sendall(b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.recv(1000).startswith(b"HTTP/1.1 200")
            time.sleep(pause)

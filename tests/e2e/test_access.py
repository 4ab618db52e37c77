"""Keys, signed URLs, other sites' pages, and clients that stall."""

import contextlib
import re
import select
import time

import pytest
from harness import Client, run, until

KEYS = ("first-key-4f1c9a", "second-key-77be02")


@pytest.mark.threaded
def test_a_key_sees_only_its_own_jobs_and_never_reaches_the_log(serve):
    server = serve(keys=KEYS)
    job = server.finish(server.submit())
    base = job["links"]["self"]
    parts = ("", "/stems/source1", "/archive", "/costs", "/events", "/melody")
    calls = [("GET", base + part) for part in parts] + [
        ("POST", f"{base}/cancel"),
        ("DELETE", base),
    ]
    for key, status in ((None, 401), (KEYS[0][:-1], 401), (KEYS[1], 404)):
        stranger = Client(server.url, key)
        assert {stranger.request(*call).status_code for call in calls} == {status}
    assert Client(server.url, KEYS[1]).get("/v1/jobs").json()["jobs"] == []
    nobody = Client(server.url)
    assert nobody.upload(bytes(2_000_000)).headers["WWW-Authenticate"] == "Bearer"
    assert nobody.get(f"/v1/jobs/{KEYS[0]}?key={KEYS[0]}").status_code == 404
    assert nobody.get("/metrics").status_code == 401
    assert all(nobody.get(path).ok for path in ("/healthz", "/readyz", "/openapi.yaml"))
    assert server.job(job["id"])["status"] == "succeeded"
    server.stop()
    stored = b"".join(path.read_bytes() for path in server.data.glob("stemd.db*"))
    assert KEYS[0][:-1].encode() not in server.log_path.read_bytes() + stored


def test_a_jobs_process_has_no_secrets_and_stored_files_are_private(serve):
    server = serve(
        keys=KEYS, env={"AWS_SECRET_ACCESS_KEY": KEYS[1], "STEMD_WEBHOOK_SECRET": "A" * 32}
    )
    server.start_slow_job()
    with open(f"/proc/{server.job_process()}/environ") as environ:
        assert not re.search("-key-|WEBHOOK", environ.read())
    assert not any(path.stat().st_mode & 0o077 for path in [server.data, *server.data.rglob("*")])


def test_a_signed_url_opens_one_thing_for_a_while(serve):
    server = serve(keys=KEYS)
    job = server.finish(server.submit())
    nobody = Client(server.url)
    stem = job["result"]["stems"][0]["url"]
    for url in (stem, *(job["links"][name] for name in ("events", "costs", "archive"))):
        assert KEYS[0] not in url
        assert nobody.get(url).status_code == 200
    for forged in (
        stem.replace("source1", "source2"),
        stem.replace("expires=", "expires=9"),
        stem[:-1],
    ):
        assert nobody.get(forged).json()["code"] == "invalid_signature"
    assert nobody.request("DELETE", stem.replace("/stems/source1", "")).status_code == 401
    server.stop()
    server.start(url_seconds=1)
    nobody = Client(server.url)
    assert nobody.get(stem).status_code == 200
    brief = server.job(job["id"])["links"]["costs"]
    until(lambda: "expired" in nobody.get(brief).text)


def test_a_signed_url_leads_to_none_that_outlasts_it(serve):
    server = serve(keys=KEYS, url_seconds=1000)
    events = server.finish(server.submit())["links"]["events"]
    server.stop()
    server.start(url_seconds=5000)
    expiries = re.findall(r"expires=(\d+)", Client(server.url).get(events).text)
    assert len(expiries) == 5 and set(expiries) == set(re.findall(r"expires=(\d+)", events))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--listen", "0.0.0.0:0"], "STEMD_API_KEYS"),
        (["--listen", ":0"], "--open"),
        (["--listen", "127.0.0.1:99999"], "HOST:PORT"),
        (["--cors-origins", "app.example"], "https://"),
        (["--public-url", "example.com/stemd"], "https://"),
        (["--allowed-urls", "https://u:hunter2@example.com/"], "no user"),
        (["--storage", "ftp://x"], "s3://"),
        (["--database", "postgresql://u:hunter2%zz@127.0.0.1/x"], "percent-encoded"),
    ],
)
def test_unsafe_or_mistaken_settings_refuse_to_start(tmp_path, flags, message):
    settings = {"STEMD_API_KEYS": " , ", "STEMD_LISTEN": "127.0.0.1:0"}
    done = run("serve", "--data-dir", tmp_path, *flags, env=settings)
    assert done.returncode == 2
    assert message in done.stderr
    assert "hunter2" not in done.stderr


def test_a_webhook_secret_that_is_not_base64_refuses_to_start(tmp_path):
    settings = {"STEMD_WEBHOOK_SECRET": "hunter2 is a word", "STEMD_LISTEN": "127.0.0.1:0"}
    done = run("serve", "--data-dir", tmp_path, env=settings)
    assert done.returncode == 2 and "base64" in done.stderr and "hunter2" not in done.stderr


def test_two_servers_cannot_share_a_data_folder(server):
    done = run("serve", "--listen", "127.0.0.1:0", env={"STEMD_DATA_DIR": str(server.data)})
    assert "another stemd" in done.stderr


def test_another_sites_page_can_neither_submit_nor_read(server):
    for origin in ("https://elsewhere.example", "null", "http://127.0.0.1:1"):
        for response in (
            server.upload(headers={"Origin": origin}),
            server.get("/v1/jobs", headers={"Origin": origin}),
        ):
            assert response.json()["code"] == "forbidden_origin"
            assert "Access-Control-Allow-Origin" not in response.headers
    for name in ("rebound.example", "localhost.rebound.example", "127.0.0.1.rebound.example:80"):
        rebound = {"Host": name, "Origin": f"http://{name}"}
        assert server.get("/v1/jobs", headers=rebound).json()["code"] == "forbidden_host"
    for name in (f"localhost:{server.port}", "[::1]:8080"):
        assert server.get("/v1/jobs", headers={"Host": name, "Origin": f"http://{name}"}).ok


def test_listed_origins_and_hosts_are_let_in(serve):
    server = serve(cors_origins="https://a.example, https://App.example/", allowed_hosts="box.lan")
    origin = {"Origin": "https://app.example"}
    asking = {**origin, "Access-Control-Request-Method": "POST"}
    preflight = server.request("OPTIONS", "/v1/jobs", headers=asking)
    assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
    for response in (
        preflight,
        server.upload(headers=origin),
        server.get("/nothing", headers=origin),
    ):
        assert response.headers["Access-Control-Allow-Origin"] == "https://app.example"
    assert server.get("/v1/jobs", headers={"Origin": "https://app.example.org"}).status_code == 403
    assert server.get("/v1/jobs", headers={"Host": "box.lan:8080"}).ok


def is_dropped(connection):
    try:
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(1)
    except ConnectionError:
        return True


@pytest.mark.threaded
def test_stalling_and_dripping_clients_time_out_but_waiting_ones_do_not(serve):
    server = serve(client_timeout=1, keepalive_seconds=0.5, workers=0)
    job_id = server.submit()
    with server.connect() as silent, server.connect() as headers, server.connect() as body:
        headers.sendall(b"GET /healthz HTTP/1.1\r\nX-Slow: ")
        body.sendall(b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999\r\n\r\n")

        def all_dropped():
            for dripper in (headers, body):
                with contextlib.suppress(ConnectionError):
                    dripper.send(b"x")
            return all(map(is_dropped, (silent, headers, body)))

        until(all_dropped, 10)
    with server.get(f"/v1/jobs/{job_id}/events", stream=True) as events:
        started = time.monotonic()
        assert server.job(job_id, wait=1.6)["status"] == "queued"
        assert time.monotonic() - started >= 1.6
        server.post(f"/v1/jobs/{job_id}/cancel")
        assert ": ping" in events.text
        assert "event: done" in events.text


@pytest.mark.threaded
def test_idle_and_waiting_clients_cannot_starve_others(serve):
    server = serve(max_connections=8, workers=0)
    events = f"/v1/jobs/{server.submit()}/events"
    with contextlib.ExitStack() as held:
        streams = [held.enter_context(server.get(events, stream=True)) for _ in range(5)]
        assert [stream.status_code for stream in streams] == [200] * 4 + [429]
        for _ in range(100):
            held.enter_context(server.connect()).sendall(b"GET /")
            time.sleep(0.002)
        assert server.upload(timeout=10).status_code == 202


def test_a_key_has_only_its_share_of_the_waits_and_the_connections(serve):
    server = serve(keys=KEYS, max_connections=16, workers=0)
    other = Client(server.url, KEYS[1])
    signed, others = (client.job(client.submit())["links"]["events"] for client in (server, other))
    with contextlib.ExitStack() as held:
        streams = [
            held.enter_context(Client(server.url).get(signed, stream=True)) for _ in range(5)
        ]
        assert [stream.status_code for stream in streams] == [200] * 4 + [429]
        assert held.enter_context(other.get(others, stream=True)).ok
        for count in range(1, 5):
            held.enter_context(server.connect()).sendall(stalled_upload(KEYS[0]))
            until(lambda count=count: len(server.files()) == 2 + count)
        assert server.get("/v1/jobs").json()["code"] == "too_many_requests"
        other.submit()


def stalled_upload(key):
    head = f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
    return f"{head}Content-Length: 999999\r\n\r\nRIFF".encode()


@pytest.mark.release_only
def test_stalled_uploads_cannot_use_up_the_descriptors(serve):
    server = serve(keys=KEYS[:1], prefix=["prlimit", "--nofile=1024"])
    with contextlib.ExitStack() as held:
        for _ in range(990):
            with contextlib.suppress(ConnectionError):
                held.enter_context(server.connect()).sendall(stalled_upload(KEYS[0]))

        def is_served():
            with contextlib.suppress(OSError):
                return server.is_ready() and server.upload().status_code == 202

        until(is_served, 20)  # sooner than they time out
    assert not server.logged("check_failed")

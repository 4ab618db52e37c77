"""What back ends use: the fields webhook, url and metadata."""

import base64
import contextlib
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import QUICK, Client, clip, free_port, mixture, to_wav, until
from receiver import Receiver, verifies
from workload import sizes

SECRET, OLD_SECRET, WRONG_SECRET = (
    "whsec_" + base64.b64encode(random.Random(seed).randbytes(32)).decode() for seed in range(3)
)
METADATA = '{"order": "7\' OR 1=1; --"}\r\nX-Injected: <b>絆</b> %s $1 []'


@pytest.fixture
def receiver():
    with contextlib.closing(Receiver()) as started:
        yield started


def calling(receiver, secrets=SECRET):
    return {"allowed_urls": f"{receiver.url}/ours", "env": {"STEMD_WEBHOOK_SECRET": secrets}}


def hook(receiver, path="hook"):
    return QUICK | {"webhook": f"{receiver.url}/ours/{path}"}


@pytest.mark.threaded
def test_every_ending_is_posted_signed_and_with_its_metadata(backend, receiver):
    server = backend.serve(keys=["k"])
    server.stop()
    server.env["STEMD_WEBHOOK_SECRET"] = f"{SECRET},{OLD_SECRET}"
    server.start(
        allowed_urls=receiver.url, listen=f"127.0.0.1:{server.port}", public_url=server.url
    )
    fields = hook(receiver, "hook?token=private") | {"metadata": METADATA}
    blocker = server.start_slow_job(5)
    ids = [server.submit(audio, fields) for audio in (clip(), clip(channels=1), clip(), clip())]
    server.post(f"/v1/jobs/{ids[2]}/cancel")
    server.request("DELETE", f"/v1/jobs/{ids.pop()}")
    server.post(f"/v1/jobs/{blocker}/cancel")
    until(lambda: len(server.logged("webhook")) == 3)
    jobs = {job["id"]: job for job in (json.loads(call.body) for call in receiver.calls)}
    assert [jobs[job_id]["status"] for job_id in ids] == ["succeeded", "failed", "cancelled"]
    assert {job["metadata"] for job in [*jobs.values(), server.job(ids[0])]} == {METADATA}
    assert {call.path for call in receiver.calls} == {"/ours/hook?token=private"}
    np.testing.assert_allclose(sum(Client(server.url).stems(jobs[ids[0]])), mixture(), atol=1e-5)
    verdicts = [verifies(secret, receiver.calls) for secret in (SECRET, OLD_SECRET, WRONG_SECRET)]
    assert verdicts == [True, True, False]
    assert "private" not in server.log_path.read_text()


@pytest.mark.release_only
def test_a_webhook_is_retried_past_its_jobs_expiry_but_not_redirected(serve, receiver):
    replies = {"/ours/hook": [(307, {"Location": "/ours/other"}, b""), (204, {}, b"")]}
    receiver.answer = lambda call: replies.get(call.path, [(410, {}, b"")]).pop(0)
    server = serve(retention_seconds=1, **calling(receiver))
    for path in ("gone", "hook"):
        server.submit(options=hook(receiver, path))
    until(lambda: len(server.logged("webhook")) == 3)
    outcomes = sorted(line["outcome"] for line in server.logged("webhook"))
    assert outcomes == ["delivered", "dropped", "retried"]
    first, second = (call for call in receiver.calls if call.path != "/ours/gone")
    assert (second.path, second.headers["webhook-id"]) == (first.path, first.headers["webhook-id"])
    assert second.time - first.time > 2
    assert server.files() == []


@pytest.mark.release_only
def test_one_keys_stalled_receiver_leaves_room_for_anothers_webhooks(serve, receiver):
    released = threading.Event()
    receiver.answer = lambda call: ("stall" in call.path and released.wait(60), (204, {}, b""))[1]
    server = serve(keys=["a", "b"], workers=0, **calling(receiver))
    other = Client(server.url, "b")
    try:
        for client, path in [(server, "stall")] * 33 + [(other, "hook")]:
            client.post(f"/v1/jobs/{client.submit(options=hook(receiver, path))}/cancel")
        assert until(lambda: server.logged("webhook"))[0]["outcome"] == "delivered"
    finally:
        released.set()


@pytest.mark.release_only
@sizes(4, 20)
def test_no_webhook_is_lost_to_kills(count, serve, receiver):
    """A call counts only if the server that made it lived to hear the reply."""
    server = serve(workers=2, listen=f"127.0.0.1:{free_port()}", **calling(receiver))
    chance, heard, ids = random.Random(0), set(), []

    def answer_slowly(call):
        caller = server.process
        time.sleep(0.3)
        if caller.poll() is None:
            heard.add(json.loads(call.body)["id"])
        return 204, {}, b""

    receiver.answer = answer_slowly
    for _ in range(count):
        before = len(receiver.calls)
        with ThreadPoolExecutor() as pool:
            ids += pool.map(lambda _: server.submit(options=hook(receiver)), range(3))
        until(lambda before=before: len(receiver.calls) > before)
        time.sleep(chance.uniform(0, 0.35))
        server.kill()
        server.start()
    until(lambda: heard == set(ids))
    print(f"\n{len(ids)} jobs, {len(receiver.calls)} calls")
    assert len(receiver.calls) > len(ids), "the kills should have hit deliveries"
    assert verifies(SECRET, receiver.calls)


def post_fields(server, *pairs, **more):
    form = [(name, (None, str(value))) for name, value in [*QUICK.items(), *pairs]]
    return server.post("/v1/jobs", files=form, **more)


@pytest.mark.threaded
def test_inputs_are_fetched_by_url_and_only_once(serve, receiver):
    tracks = [to_wav(channel) for channel in mixture().T]
    replies = {
        "/ours/caf%C3%A9.wav?X-Signature=a%2Fprivate": (200, {}, tracks[0]),
        "/ours/moved.wav": (302, {"Location": "deep/../b"}, b"moved"),
        "/ours/b": (200, {}, tracks[1]),
    }
    receiver.answer = lambda call: replies[call.path]
    server = serve(**calling(receiver))
    urls = [("url", receiver.url + path) for path in list(replies)[:2]]
    first, again = (post_fields(server, *urls, headers={"Idempotency-Key": "k"}) for _ in range(2))
    job = server.finish(first.json()["id"])
    assert job["files"] == ["café.wav", "moved.wav"]
    assert (again.json()["id"], len(receiver.calls)) == (job["id"], 3)
    uploaded = server.post("/v1/jobs", files=[("file", ("a", t)) for t in tracks], data=QUICK)
    np.testing.assert_array_equal(
        server.stems(job), server.stems(server.finish(uploaded.json()["id"]))
    )
    reused = post_fields(server, urls[1], headers={"Idempotency-Key": "k"})
    assert reused.json()["code"] == "idempotency_key_reused"
    in_query = server.post("/v1/jobs", params={"url": urls[1][1], "metadata": "m"}).json()
    assert (in_query["files"], in_query["metadata"]) == (["moved.wav"], "m")
    assert "private" not in server.log_path.read_text() + first.text


def test_a_fetch_that_goes_wrong_is_named_and_leaves_nothing(serve, receiver):
    cases = {
        "missing": ((404, {}, b"no"), "fetch_failed"),
        "cut": ((200, {"Content-Length": "99999"}, clip()), "fetch_failed"),
        "loop": ((302, {"Location": "loop"}, b""), "fetch_failed"),
        "out": ((302, {"Location": "/theirs/a.wav"}, b""), "forbidden_url"),
        "large": ((200, {}, bytes(3_000_000)), "limit_exceeded"),
        "text": ((200, {}, b"words " * 100), "invalid_input"),
    }
    receiver.answer = lambda call: cases[call.path.removeprefix("/ours/")][0]
    server = serve(max_upload_mb=1, **calling(receiver))
    for name, (_, code) in cases.items():
        assert post_fields(server, ("url", f"{receiver.url}/ours/{name}")).json()["code"] == code
    assert all(call.path.startswith("/ours/") for call in receiver.calls)
    both = server.upload(options={"url": f"{receiver.url}/ours/text"})
    assert "not both" in both.json()["detail"]
    assert "too long" in server.upload(options={"metadata": "x" * 20000}).json()["detail"]
    assert server.files() == [] == server.get("/v1/jobs").json()["jobs"]


def test_urls_that_are_not_listed_are_refused_without_a_call(serve, server, receiver):
    """test_http_parsers.c has the hosts, ports and schemes."""
    listed = serve(allowed_urls=f"{receiver.url}/ours")
    for field in ("url", "webhook"):
        for client, path in ((server, "ours/a"), (listed, "oursx"), (listed, "ours/%2e%2e/a")):
            reply = post_fields(client, (field, f"{receiver.url}/{path}"))
            assert (reply.status_code, reply.json()["code"]) == (403, "forbidden_url")
    assert "STEMD_WEBHOOK_SECRET" in listed.upload(options=hook(receiver)).json()["detail"]
    assert receiver.calls == []

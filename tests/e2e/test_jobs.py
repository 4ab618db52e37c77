"""A job's life, on both kinds of database and store."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import QUICK, SLOW, clip, mixture, read_events, until

pytestmark = pytest.mark.threaded


def test_progress_and_costs_arrive_live_and_can_be_resumed(backend):
    server = backend.serve()
    job_id = server.submit(clip(20), SLOW)
    url = f"/v1/jobs/{job_id}/events"
    costs, fractions = [], []
    with server.get(url, stream=True) as stream:
        for name, data, event_id in read_events(stream):
            if name == "cost":
                costs.append((data, event_id))
            else:
                fractions.append(data["progress"]["fraction"])
                if len(costs) >= 3 and data["progress"]["eta_seconds"]:
                    break
    assert fractions == sorted(fractions)
    assert server.post(f"/v1/jobs/{job_id}/cancel").json()["status"] == "cancelled"
    log = server.get(f"/v1/jobs/{job_id}/costs").json()["costs"]
    assert log[: len(costs)] == [cost for cost, _ in costs]
    resumed = list(read_events(server.get(url, headers={"Last-Event-ID": costs[1][1]})))
    assert [data for name, data, _ in resumed if name == "cost"] == log[2:]
    assert (resumed[-1][0], resumed[-1][1]["status"]) == ("done", "cancelled")


def test_cancel_and_delete_free_the_worker_and_the_disk(backend):
    server = backend.serve()
    running, queued = server.start_slow_job(), server.submit()
    assert server.post(f"/v1/jobs/{queued}/cancel").json()["status"] == "cancelled"
    assert server.request("DELETE", f"/v1/jobs/{running}").status_code == 204
    until(lambda: not server.job_processes() and not backend.files(server))
    assert server.get(f"/v1/jobs/{running}").status_code == 404
    job = server.finish(server.submit())
    np.testing.assert_allclose(sum(server.stems(job)), mixture(), atol=1e-5)
    events = list(read_events(server.get(job["links"]["events"])))
    assert [data for name, data, _ in events if name == "cost"] == job["result"]["costs"]
    assert server.post(f"/v1/jobs/{job['id']}/cancel").json()["status"] == "succeeded"
    until(lambda: backend.files(server) == ["result.json", "source1.wav", "source2.wav"])
    server.request("DELETE", job["links"]["self"])
    assert backend.files(server) == []


def test_the_queue_is_bounded_ordered_and_paged(backend):
    server = backend.serve(workers=0, max_queue=3)
    ids = [server.submit(clip(200)), server.submit(), server.submit()]
    assert [server.job(job_id)["progress"]["queue_position"] for job_id in ids] == [3, 1, 2]
    refused = server.upload()
    assert (refused.status_code, refused.json()["code"]) == (429, "queue_full")
    assert int(refused.headers["Retry-After"]) > 0
    server.post(f"/v1/jobs/{ids[0]}/cancel")
    ids.append(server.submit())
    first = server.get("/v1/jobs?limit=3").json()
    second = server.get(f"/v1/jobs?limit=3&cursor={first['next_cursor']}").json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ids[::-1]
    assert second["next_cursor"] is None
    assert [job["id"] for job in server.get("/v1/jobs?status=cancelled").json()["jobs"]] == ids[:1]


def test_an_idempotency_key_makes_one_job_however_the_retries_race(backend):
    server = backend.serve(workers=0, max_queue=1)
    key = {"Idempotency-Key": "once"}
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: server.upload(headers=key), range(6)))
    (job_id,) = {reply.json().get("id") for reply in replies}
    assert sum("Idempotent-Replayed" in reply.headers for reply in replies) == 5
    assert server.submit(headers=key) == job_id
    for other in ({"audio": clip(seed=1)}, {"options": {**QUICK, "seed": 1}}):
        assert server.upload(**other, headers=key).json()["code"] == "idempotency_key_reused"
    until(lambda: len(backend.files(server)) == 1)


def test_results_expire(backend):
    server = backend.serve(retention_seconds=1)
    job = server.finish(server.submit())
    assert job["expires_at"] > job["finished_at"]
    until(lambda: not backend.files(server))
    assert server.get(job["links"]["self"]).status_code == 404


def test_a_job_that_crashes_three_times_fails_and_blocks_nothing(backend):
    server = backend.serve()
    poison = server.start_slow_job()
    innocent = server.submit()
    for attempt in (1, 2, 3):
        until(lambda attempt=attempt: server.job(poison)["attempt"] == attempt)
        until(lambda: server.get(f"/v1/jobs/{poison}/costs").json()["costs"])
        os.kill(server.job_process(), signal.SIGKILL)
    error = server.finish(poison, "failed")["error"]
    assert error["code"] == "worker_crashed"
    assert "signal 9" in error["detail"]
    server.finish(innocent)


def test_jobs_outlive_a_kill_and_an_orderly_stop(backend):
    server = backend.serve(grace_seconds=0.5, lease_seconds=3600)
    slow = server.start_slow_job()
    queued = server.submit()
    orphan = server.job_process()
    server.kill()
    until(lambda: not os.path.exists(f"/proc/{orphan}"))
    server.start()
    server.finish(queued)
    server.await_status(slow, "running")
    server.process.terminate()
    until(lambda: server.get("/readyz").status_code == 503)
    assert server.process.wait() == 0
    assert [line["code"] for line in server.logged("job_requeued")] == [
        "worker_lost",
        "shutting_down",
    ]
    server.start(workers=0)
    assert server.job(slow)["status"] == "queued"

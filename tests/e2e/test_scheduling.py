"""Which jobs run when, what happens when resources run out, and what operators see."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from harness import QUICK, SLOW, Client, children_of, clip, until


def needed_mb(server, *job):
    """As a server with too little says."""
    refusal = server.upload(*job).json()
    assert refusal["code"] == "limit_exceeded"
    return int(refusal["detail"].partition("need ")[2].split()[0])


def test_a_short_job_does_not_wait_behind_a_long_one(serve):
    server = serve(workers=1)
    long = server.start_slow_job(seconds=70)
    another_long = server.submit(clip(70), SLOW)
    server.finish(server.submit())
    assert [server.job(job)["status"] for job in (long, another_long)] == ["running", "queued"]


def test_a_lone_job_gets_the_threads_of_every_worker(serve):
    cores = serve(workers=None).logged("listening")[0]["workers"]
    for workers, threads, expected in [(cores + 1, None, cores), (1, None, 1), (1, 3, 3)]:
        server = serve(workers=workers, threads=threads)
        server.finish(server.submit())
        assert server.logged("job_started")[0]["threads"] == expected


def test_no_process_stands_by_for_a_job_that_has_to_wait(serve):
    server = serve(workers=2, memory_mb=1)
    memory_mb = needed_mb(server, clip(70), SLOW) + 1
    server.stop()
    server.start(memory_mb=memory_mb)
    running, waiting = (
        server.start_slow_job(seconds=70),
        server.submit(clip(70), {"method": "auxiva"}),
    )
    until(lambda: len(server.job_processes()) == 1)
    assert server.job(waiting)["status"] == "queued"
    server.post(f"/v1/jobs/{running}/cancel")
    assert server.finish(waiting)["status"] == "succeeded"


def test_jobs_run_together_only_if_their_memory_fits(serve):
    server = serve(workers=3, threads=1, memory_mb=1)
    memory_mb = needed_mb(server, clip(70), SLOW) + needed_mb(server) + 1
    server.stop()
    server.start(memory_mb=memory_mb)
    first, second = server.start_slow_job(seconds=70), server.submit(clip(70), SLOW)
    with contextlib.closing(sqlite3.connect(server.data / "stemd.db")) as database, database:
        database.execute("UPDATE stemd_jobs SET rank_ms = 0")  # as if it had waited for long
    server.finish(server.submit())
    assert server.job(second)["status"] == "queued"
    server.post(f"/v1/jobs/{first}/cancel")
    server.await_status(second, "running")


@pytest.mark.release_only
def test_small_jobs_pass_a_large_one_only_while_it_has_to_wait_anyway(serve):
    server = serve(workers=4, threads=1, memory_mb=1)
    small_mb = needed_mb(server, clip(5), SLOW)
    large = (
        clip(50),
        QUICK | {"method": "mnmf", "sources": 8, "window_ms": 8000, "hop_ms": 500, "bases": 128},
    )
    large_mb = needed_mb(server, *large)
    assert large_mb > 2 * small_mb + 2
    server.stop()
    server.start(memory_mb=large_mb + 1)
    first, waiting = server.start_slow_job(5), server.submit(*large)
    with contextlib.closing(sqlite3.connect(server.data / "stemd.db")) as database, database:
        database.execute("UPDATE stemd_jobs SET rank_ms = 0")  # as if it had waited for long
    passing = server.start_slow_job(5)
    server.post(f"/v1/jobs/{first}/cancel")
    until(lambda: server.logged("job_abandoned"))
    late = server.submit()
    assert server.job(late, wait=1)["status"] == "queued"
    server.post(f"/v1/jobs/{passing}/cancel")
    until(lambda: len(server.logged("job_started")) >= 3)
    assert server.logged("job_started")[2]["job_id"] == waiting


@pytest.mark.threaded
def test_while_one_key_floods_the_queue_anothers_job_is_next(backend):
    flooder = backend.serve(keys=["a", "b"], max_queue=12)
    other = Client(flooder.url, "b")
    running = flooder.start_slow_job(5)
    statuses = [flooder.upload().status_code for _ in range(8)]
    assert statuses == [202] * 6 + [429] * 2
    job_id = other.submit(clip(2))
    assert other.job(job_id)["progress"]["queue_position"] == 1
    flooder.post(f"/v1/jobs/{running}/cancel")
    other.finish(job_id)
    assert [line["job_id"] for line in flooder.logged("job_started")[:2]] == [running, job_id]


def test_a_job_that_runs_too_long_fails_once_and_frees_its_worker(serve):
    server = serve(max_job_seconds=0.5)
    job = server.finish(server.submit(clip(20), SLOW), "failed")
    assert (job["attempt"], job["error"]["code"]) == (1, "limit_exceeded")
    assert "0.5 s" in job["error"]["detail"]
    until(lambda: not server.job_processes())


def test_an_upload_that_would_fill_the_disk_is_refused(serve):
    response = serve(min_free_mb=1e9).upload()
    assert (response.status_code, response.json()["code"]) == (507, "disk_full")


@pytest.mark.threaded
def test_a_synchronous_caller_who_hangs_up_cancels_the_job(serve):
    server = serve()
    with pytest.raises(requests.Timeout):
        server.upload(clip(20), SLOW, "/v1/separate", timeout=(60, 1))
    until(lambda: server.get("/v1/jobs?status=cancelled").json()["jobs"])
    until(lambda: not server.job_processes() and not server.files())


def test_a_stopping_server_finishes_what_it_can_and_names_what_it_cannot(serve):
    server = serve(grace_seconds=60)
    with ThreadPoolExecutor() as pool:
        caller = pool.submit(server.upload, clip(20), {**QUICK, "iterations": 300}, "/v1/separate")
        until(lambda: server.logged("job_started"))
        server.process.terminate()
        assert caller.result().status_code == 200
        assert server.process.wait() == 0
        server.start(workers=0)
        caller = pool.submit(server.upload, path="/v1/separate")
        until(lambda: server.get("/v1/jobs?status=queued").json()["jobs"])
        server.stop()
    assert caller.result().json()["code"] == "shutting_down"
    server.start(workers=1)
    server.finish(caller.result().json()["job_id"])


def test_the_launcher_is_replaced_if_it_dies(serve):
    server = serve()
    (launcher,) = children_of(server.process.pid)
    os.kill(launcher, signal.SIGKILL)
    until(lambda: not os.path.exists(f"/proc/{launcher}/exe"))
    server.finish(server.submit())


def test_metrics_and_logs_tell_what_happened(serve):
    server = serve()
    for series in ('jobs_finished_total{status="failed"}', 'http_requests_total{status="503"}'):
        assert f"stemd_{series} 0\n" in server.get("/metrics").text
    response = server.upload(headers={"X-Request-Id": "from-the-proxy"})
    job_id = server.finish(response.json()["id"])["id"]
    server.finish(server.submit(clip(channels=1)), "failed")
    until(lambda: 'failures_total{code="unsuitable_audio"} 1' in server.get("/metrics").text)
    metrics = server.get("/metrics").text
    assert "stemd_queue_depth 0\n" in metrics
    assert 'stemd_job_duration_seconds_bucket{method="auxiva",le="+Inf"} 1\n' in metrics
    assert 'stemd_stage_duration_seconds_count{stage="decode"} 1\n' in metrics
    assert shutil.which("promtool"), "promtool comes with Debian's prometheus package"
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    (line,) = (line for line in server.logged("request") if line["request_id"] == "from-the-proxy")
    assert (line["job_id"], line["status"]) == (job_id, 202)
    assert server.logged("job_succeeded")[0]["job_id"] == job_id

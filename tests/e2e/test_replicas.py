"""Replicas that share PostgreSQL and a store. test_chaos.py does the same at length."""

import contextlib
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import requests
from dependencies import HAProxy
from fake_s3 import FakeS3
from harness import BINARY, QUICK, SLOW, Client, clip, environment, mixture, read_events, run, until


@pytest.mark.parametrize("suite", ["test_queue", "test_store"])
def test_the_unit_suites_pass_on_postgres_and_s3(cluster, suite):
    where = cluster.settings
    env = environment(
        STEMD_TEST_DATABASE=where["database"], STEMD_TEST_STORAGE=where["storage"], **where["env"]
    )
    subprocess.run([Path(BINARY).parent / "tests" / suite], env=env, check=True)


@pytest.mark.threaded
@pytest.mark.parametrize("storage", ["s3", "folder"])
def test_any_replica_answers_for_any_job(cluster, storage, tmp_path):
    if storage == "folder":
        cluster.settings["storage"] = tmp_path.as_uri()
    with ThreadPoolExecutor() as pool:  # together, so that they race to migrate
        front, worker, other = pool.map(lambda n: cluster.serve(workers=n, keys=["k"]), (0, 1, 0))
    slow = front.submit(clip(20), SLOW)
    with other.get(f"/v1/jobs/{slow}/events", stream=True) as stream:
        events = read_events(stream)
        next(name for name, _, _ in events if name == "cost")
        front.post(f"/v1/jobs/{slow}/cancel")
        assert list(events)[-1][1]["status"] == "cancelled"
    until(lambda: not worker.job_processes())
    job = front.finish(front.submit())
    np.testing.assert_allclose(sum(Client(other.url).stems(job)), mixture(), atol=1e-5)


@pytest.mark.release_only
def test_a_replica_frozen_past_its_lease_adds_no_second_result(cluster):
    frozen = cluster.serve(lease_seconds=1)
    job_id = frozen.submit(clip(20), {**QUICK, "iterations": 1000})
    until(lambda: frozen.logged("job_started"))
    frozen.process.send_signal(signal.SIGSTOP)
    rescuer = cluster.serve()
    job = rescuer.finish(job_id)
    frozen.process.send_signal(signal.SIGCONT)
    until(lambda: frozen.logged("job_abandoned"))
    assert frozen.job(job_id) == job
    assert job["attempt"] == 2
    until(lambda: cluster.files(frozen) == ["result.json", "source1.wav", "source2.wav"])


@pytest.mark.threaded
def test_a_database_restart_fails_no_request_and_no_job(cluster, postgres):
    server = cluster.serve()
    running = server.start_slow_job()
    postgres.control("stop")
    with ThreadPoolExecutor() as pool:
        submitted = pool.submit(server.submit)
        postgres.control("start")
        assert server.job(running)["attempt"] == 1
        server.post(f"/v1/jobs/{running}/cancel")
        server.finish(submitted.result())


def test_a_job_waits_out_an_outage_of_the_store(cluster, bucket):
    if not isinstance(bucket, FakeS3):
        pytest.skip("test_chaos.py stops the real store")
    front = cluster.serve()
    blocker, job_id = front.start_slow_job(), front.submit()
    bucket.is_down = True
    try:
        refused = front.upload()
        front.post(f"/v1/jobs/{blocker}/cancel")
        front.await_status(job_id, "running")
        assert front.job(job_id, wait=0.5)["status"] == "running"
    finally:
        bucket.is_down = False
    assert (refused.status_code, refused.json()["code"]) == (503, "storage_unavailable")
    assert front.finish(job_id)["attempt"] == 1


def test_a_replica_without_a_usable_store_refuses_to_start(cluster, tmp_path):
    where = cluster.settings
    flags = ["--listen=127.0.0.1:0", f"--data-dir={tmp_path}", f"--database={where['database']}"]
    assert "--storage" in run("serve", *flags).stderr
    wrong = {**where["env"], "AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "403" in run("serve", *flags, f"--storage={where['storage']}", env=wrong).stderr


def test_the_shipped_balancer_passes_on_events_and_hang_ups(cluster, tmp_path):
    replicas = [cluster.serve(workers=n, keys=["k"]) for n in (0, 1)]
    with contextlib.closing(HAProxy(tmp_path, replicas)) as front:
        with pytest.raises(requests.Timeout):
            front.upload(clip(20), SLOW, "/v1/separate", timeout=(60, 1))
        until(lambda: front.get("/v1/jobs?status=cancelled").json()["jobs"])
        with front.get(front.job(front.start_slow_job())["links"]["events"], stream=True) as stream:
            assert any(name == "cost" for name, _, _ in read_events(stream))
        until(lambda: "/events" in front.log_path.read_text())
    assert "signature" not in front.log_path.read_text()

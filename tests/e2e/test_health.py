"""A replica whose disk, database or store fails steps aside, and costs the queue nothing."""

import contextlib
import os
import secrets
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from dependencies import HAProxy, PgBouncer
from harness import QUICK, SLOW, clip, read_events, until
from workload import Workload, sizes


def on_bucket(bucket, **env):
    return {"storage": "s3://stems", "env": bucket.env | env}


@pytest.mark.release_only
@sizes(12, 100)
def test_all_jobs_succeed_through_a_bad_disk_and_a_failover(
    count, serve, cluster, postgres, disk, tmp_path
):
    work = Workload(serve(), jobs=count, iterations=100)
    replicas = [cluster.serve(keys=["k"], **own) for own in (disk.settings, {})]
    faults = [disk.full, disk.read_only, postgres.read_only]
    with contextlib.closing(HAProxy(tmp_path, replicas)) as front, ThreadPoolExecutor(4) as pool:
        submissions = []
        for first, fault in enumerate(faults):
            until(replicas[0].is_ready)
            for number in range(first * count // 3, (first + 1) * count // 3):
                submissions.append(pool.submit(work.submit, front, number))
            submissions[first * count // 3].result()
            with fault():
                if fault == postgres.read_only:
                    time.sleep(4)
                    continue
                assert "data folder" in replicas[0].await_unready()
                for submission in submissions:
                    replicas[1].finish(submission.result())
        ids = [submission.result() for submission in submissions]
        until(lambda: all(replica.is_ready() for replica in replicas))
        print(f"\njobs by attempts: {dict(work.check(replicas[1], ids))}")
    replicas[0].submit()


@pytest.mark.threaded
def test_on_a_full_disk_jobs_wait_and_the_server_can_delete_and_restart(serve, disk):
    server = serve(**disk.settings)
    done = server.finish(server.submit())
    running, queued = server.start_slow_job(5), [server.submit() for _ in range(3)]
    with disk.full():
        assert "disk is full" in server.await_unready()
        server.await_status(running, "queued")
        assert server.upload().status_code == 507
        assert server.request("DELETE", f"/v1/jobs/{running}").status_code == 204
    server.stop()
    with disk.full():
        server.start()
        assert server.request("DELETE", done["links"]["self"]).status_code == 204
        assert not server.is_ready()
    for job_id in queued:
        server.finish(job_id)


@pytest.mark.release_only
@pytest.mark.parametrize("disk", [16], indirect=True)
def test_a_job_that_fills_the_disk_by_itself_backs_off_and_then_fails(cluster, postgres, disk):
    server = cluster.serve(**disk.settings | {"min_free_mb": 0})
    assert server.upload(clip(150)).status_code == 507
    job_id = server.submit(clip(110))
    for tries in (1, 2, 3):
        until(lambda tries=tries: len(server.logged("job_requeued")) == tries)
        postgres.query(cluster.settings["database"], "UPDATE stemd_jobs SET ready_ms = 0")
    assert server.finish(job_id, "failed")["error"]["code"] == "disk_full"
    assert server.post("/v1/jobs", data=iter([bytes(20_000_000)])).status_code == 507
    server.finish(server.submit())


def test_no_job_is_accepted_into_a_folder_that_was_removed(serve):
    server = serve()
    shutil.rmtree(server.data)
    assert server.upload().status_code == 503
    assert "database" in server.await_unready()


@pytest.mark.release_only
def test_a_replica_that_lost_the_shared_folder_fails_no_job(cluster, tmp_path):
    (tmp_path / "shared").mkdir()
    (mount := tmp_path / "mount").symlink_to("shared")
    sick = cluster.serve(storage=mount)
    front = cluster.serve(storage=tmp_path / "shared", workers=0)
    mount.unlink()
    mount.mkdir()
    job_id = front.submit()
    assert "store" in sick.await_unready()
    mount.rmdir()
    mount.symlink_to("shared")
    front.finish(job_id)


@pytest.mark.release_only
def test_a_damaged_database_is_not_ready(serve):
    server = serve(workers=0)
    server.submit()
    server.stop()
    server.start()
    with (server.data / "stemd.db").open("r+b") as file:
        file.seek(4096)
        file.write(b"damage" * 10000)
    assert "database" in server.await_unready()
    assert server.upload().status_code == 503


@pytest.mark.release_only
def test_a_server_without_ffmpeg_takes_no_job_until_it_has_it(serve, disk):
    folder = subprocess.check_output(["pkg-config", "--variable=libdir", "libavformat"], text=True)
    library = Path(folder.strip(), "libavformat.so").resolve()
    subprocess.run([*disk.enter, "mount", "--bind", "/dev/null", library], check=True)
    server = serve(**disk.settings)
    assert "FFmpeg" in server.await_unready()
    job_id = server.submit(options=QUICK | {"format": "mp3"})
    assert server.job(job_id, wait=0.3)["attempt"] == 0
    subprocess.run([*disk.enter, "umount", library], check=True)
    server.finish(job_id)


@pytest.mark.release_only
def test_a_frozen_database_holds_up_no_request_for_long(cluster, postgres):
    server = cluster.serve()
    with postgres.frozen():
        assert server.get("/v1/jobs").json()["code"] == "database_unavailable"
        assert "database" in server.await_unready()
    until(server.is_ready)
    server.finish(server.submit())


@pytest.mark.release_only
def test_a_role_that_cannot_create_tables_runs_on_a_current_schema(cluster, postgres):
    cluster.serve().stop()
    url, role = cluster.settings["database"], f"user_{secrets.token_hex(4)}"
    schema = url.rpartition("%3D")[2]
    postgres.query(
        url,
        f"CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}';"
        f"GRANT USAGE ON SCHEMA {schema} TO {role};"
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role}",
    )
    server = cluster.serve(database=url.replace("//stemd:", f"//{role}:"))
    server.finish(server.submit())


def test_replicas_work_behind_pgbouncer_and_know_that_they_must_poll(cluster, postgres):
    with contextlib.closing(PgBouncer(postgres)) as pooler:
        front, worker = (cluster.serve(database=pooler.url, workers=n) for n in (0, 1))
        slow = front.submit(clip(5), SLOW)
        with front.get(f"/v1/jobs/{slow}/events", stream=True) as stream:
            events = read_events(stream)
            next(name for name, _, _ in events if name == "cost")
            worker.post(f"/v1/jobs/{slow}/cancel")
            assert list(events)[-1][1]["status"] == "cancelled"
        assert front.upload(path="/v1/separate").content[:2] == b"PK"
        for server in (front, worker):
            until(lambda server=server: server.logged("database_pooled"))
            assert not server.logged("check_failed")
            server.stop()


def test_expired_credentials_stop_the_work_until_their_file_is_renewed(serve, own_bucket, tmp_path):
    def issue(token):
        keys = f"aws_access_key_id = {own_bucket.access_key}\naws_secret_access_key="
        (tmp_path / "new").write_text(
            f"[other]\n[work]\n{keys}{own_bucket.secret_key}\naws_session_token = {token}\n"
        )
        os.rename(tmp_path / "new", tmp_path / "credentials")

    issue("")
    env = {
        "AWS_ACCESS_KEY_ID": "",
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
        "AWS_PROFILE": "work",
        "AWS_ENDPOINT_URL": "",
        "AWS_ENDPOINT_URL_S3": own_bucket.endpoint,
        "AWS_DEFAULT_REGION": "eu-west-3",
    }
    server = serve(**on_bucket(own_bucket, **env))
    assert own_bucket.regions == {"eu-west-3"}
    blocker, job_id = server.start_slow_job(5), server.submit()
    own_bucket.session_token = "renewed"
    server.post(f"/v1/jobs/{blocker}/cancel")
    assert "store" in server.await_unready()
    assert server.upload().json()["code"] == "storage_refused"
    issue("renewed")
    assert server.finish(job_id)["attempt"] <= 2


def test_a_store_that_refuses_one_job_fails_it_once(serve, own_bucket):
    own_bucket.interfere = lambda method, key, query: key.endswith(".wav") and (403, "AccessDenied")
    server = serve(**on_bucket(own_bucket))
    job = server.finish(server.submit(), "failed")
    assert (job["attempt"], job["error"]["code"]) == (1, "storage_refused")


def test_passing_faults_of_the_store_reach_no_caller(serve, own_bucket):
    server = serve(**on_bucket(own_bucket))
    faults = [(429, "TooManyRequests"), (400, "RequestTimeout"), (503, "SlowDown")]
    own_bucket.interfere = lambda method, key, query: "/in/" in key and faults and faults.pop()
    job = server.finish(server.submit(clip(5)))
    assert not faults
    whole = server.get(job["links"]["archive"]).content
    own_bucket.cut_after = 50_000
    assert server.get(job["links"]["archive"]).content == whole


@pytest.mark.release_only
def test_a_replica_cut_off_from_the_store_hands_its_job_to_another(cluster, tmp_path):
    def own_link(name):
        (tmp_path / name).symlink_to("shared")
        return cluster.serve(storage=tmp_path / name, lease_seconds=2)

    (tmp_path / "shared").mkdir()
    sick = own_link("first")
    job_id = sick.start_slow_job()
    well = own_link("second")
    (tmp_path / "first").unlink()
    until(lambda: well.logged("job_started"))
    assert [line["job_id"] for line in until(lambda: sick.logged("job_requeued"))] == [job_id]


@pytest.mark.slow
def test_a_slow_multipart_completion_is_awaited(serve, own_bucket):
    own_bucket.interfere = lambda method, key, query: (
        method == "POST" and "uploadId" in query and time.sleep(35)
    )
    server = serve(workers=0, **on_bucket(own_bucket))
    assert server.upload(clip(1100)).status_code == 202


@pytest.mark.slow
def test_a_store_folder_that_hangs_holds_up_no_request_for_long(serve):
    server = serve()
    job = server.finish(server.submit())
    (stem := next(server.data.rglob("source2.wav"))).unlink()
    os.mkfifo(stem)  # opening it blocks, as on a mount that has hung
    assert server.get(job["result"]["stems"][1]["url"]).json()["code"] == "storage_unavailable"


@pytest.mark.slow
def test_statements_do_not_pile_up_behind_a_lock(cluster, postgres):
    server, url = cluster.serve(), cluster.settings["database"]
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    with ThreadPoolExecutor() as pool:
        locker = pool.submit(postgres.query, url, "BEGIN; LOCK stemd_jobs; SELECT pg_sleep(20)")
        until(lambda: postgres.query(url, waiting) != ["0"])
        assert server.get("/v1/jobs").status_code == 503
        while not locker.done():
            assert int(postgres.query(url, waiting)[0]) <= 6
            time.sleep(0.5)
    server.finish(server.submit())

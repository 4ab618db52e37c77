"""The memory estimate holds and is enforced, and a long cost log costs the server none."""

import contextlib
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import QUICK, clip, read_events, until
from option_sets import draw, files_of
from workload import sizes

pytestmark = pytest.mark.release_only

THREADS = (1, 2, 5, 32)


@sizes(20, 200)
def test_no_job_exceeds_its_estimate(count, serve):
    servers = [serve(threads=threads, memory_mb=1e6) for threads in THREADS]
    shares, size = [], 12e6 if count > 100 else 1e6
    for seed in range(count):
        server = servers[(seed + seed // 20) % len(THREADS)]
        shape, options, as_tracks = draw(seed, size)
        files = [("file", ("a.wav", content)) for content in files_of(shape, as_tracks)]
        job = server.outwait(server.post("/v1/jobs", files=files, data=options).json()["id"])
        assert job["attempt"] == 1, (shape, options)
        server.request("DELETE", job["links"]["self"])
        started = server.logged("job_started")[-1]
        (ended,) = until(
            lambda server=server, job=job: [
                line for line in server.logged("job_succeeded") if line["job_id"] == job["id"]
            ]
        )
        assert started["threads"] == server.settings["threads"]
        shares.append(ended["peak_bytes"] / started["memory_bytes"])
        assert 0 < shares[-1] < 1, (shape, options)
    print(f"\npeak over estimate: median {sorted(shares)[count // 2]:.2f}, most {max(shares):.2f}")


@pytest.mark.parametrize(("memory_mb", "status"), [(1000, "succeeded"), (25, "failed")])
def test_a_job_that_outgrows_its_estimate_is_stopped_and_given_more(serve, memory_mb, status):
    server = serve(workers=0)
    job_id = server.submit(clip(40), QUICK | {"iterations": 100})
    server.stop()
    with contextlib.closing(sqlite3.connect(server.data / "stemd.db")) as database, database:
        database.execute("UPDATE stemd_jobs SET memory_bytes = 15000000")
    server.start(workers=1, memory_mb=memory_mb)
    job = server.finish(job_id, status)
    assert {line["code"] for line in server.logged("job_requeued")} == {"out_of_memory"}
    assert status == "succeeded" or job["error"]["code"] == "limit_exceeded"


def test_a_job_gets_only_the_threads_that_its_memory_allows(serve):
    server = serve(threads=32, memory_mb=300)
    server.finish(server.submit())
    (started,) = server.logged("job_started")
    assert 1 < started["threads"] < 32 and started["memory_bytes"] <= 300e6


def test_a_long_cost_log_is_sent_whole_in_bounded_memory(serve):
    server = serve()
    options = {"method": "auxiva", "iterations": 10000, "window_ms": 8}
    job = server.finish(server.submit(clip(0.1), options))
    costs = job["result"]["costs"]
    assert [cost["iteration"] for cost in costs] == list(range(len(costs)))
    assert len(costs) >= 10000
    with contextlib.closing(sqlite3.connect(server.data / "stemd.db")) as database, database:
        batches = database.execute("SELECT * FROM stemd_live_costs").fetchall()
        copies = [(*b[:2], b[2] + n * len(costs), b[3]) for n in range(1, 10) for b in batches]
        database.executemany("INSERT INTO stemd_live_costs VALUES (?, ?, ?, ?)", copies)
    before = server.memory_mb("VmHWM")
    paths = [job["links"]["archive"]] * 26 + [job["links"]["self"], job["links"]["costs"]] * 3
    with ThreadPoolExecutor(32) as pool:
        *_, whole, log = pool.map(lambda path: server.get(path).content, paths)
    assert json.loads(whole)["result"]["costs"] == json.loads(log)["costs"] == costs * 10
    late = {"Last-Event-ID": f"1.{10 * len(costs) - 700}"}
    *events, (_, done, _) = read_events(server.get(job["links"]["events"], headers=late))
    assert [data for name, data, _ in events if name == "cost"] == costs[-700:]
    assert done["result"]["costs"] == costs * 10
    print(f"\npeak memory {before:.0f} MB, then {server.memory_mb('VmHWM'):.0f} MB")
    assert server.memory_mb("VmHWM") < before + 60

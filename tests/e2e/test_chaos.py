"""Three replicas behind HAProxy, on PostgreSQL and SeaweedFS. `make test-cluster` runs this."""

import contextlib
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from dependencies import HAProxy, SeaweedFS
from harness import free_port, until
from workload import Workload

pytestmark = pytest.mark.slow

LEASE = 3


def await_running_job(replica):
    until(lambda: "stemd_workers_busy 0" not in replica.get("/metrics").text)


def kill(replica):
    await_running_job(replica)
    replica.kill()
    time.sleep(2 * LEASE)
    replica.start()


def freeze(replica):
    await_running_job(replica)
    replica.process.send_signal(signal.SIGSTOP)
    time.sleep(3 * LEASE)
    replica.process.send_signal(signal.SIGCONT)


def stop_store(bucket):
    bucket.close()
    time.sleep(10)
    bucket.start()


def roll(replicas):
    for replica in replicas:
        replica.process.terminate()
        assert replica.process.wait() == 0
        replica.start()
        time.sleep(2)  # for HAProxy to see it rise


def test_a_hundred_jobs_through_every_failure(serve, cluster, postgres, bucket, tmp_path):
    assert isinstance(bucket, SeaweedFS), "put SeaweedFS's `weed` on the PATH"
    work = Workload(serve(), jobs=100, iterations=1000)
    settings = {"lease_seconds": LEASE, "drain_seconds": 2, "keys": ["k"]}
    replicas = [cluster.serve(listen=f"127.0.0.1:{free_port()}", **settings) for _ in range(3)]
    failures = [
        lambda: kill(replicas[0]),
        lambda: freeze(replicas[1]),
        lambda: postgres.control("restart", "immediate"),
        lambda: stop_store(bucket),
    ]
    with contextlib.closing(HAProxy(tmp_path, replicas)) as front, ThreadPoolExecutor(4) as pool:
        submissions = []
        for failure in failures:
            numbers = range(len(submissions), len(submissions) + 20)
            submissions += [pool.submit(work.submit, front, number) for number in numbers]
            submissions[-10].result()
            failure()
        ids = [submission.result() for submission in submissions]
        finished = front.finish(ids[0])
        until(lambda: all(replica.get("/readyz").ok for replica in replicas))
        time.sleep(2)

        # Nothing is retried from here on.
        rolling, replies = pool.submit(roll, replicas), Counter()
        while not rolling.done() or len(ids) < work.jobs:
            if len(ids) < work.jobs:
                replies[(reply := work.try_to_submit(front, len(ids))).status_code] += 1
                ids.append(reply.json()["id"])
            for path in (f"/v1/jobs/{ids[-1]}?wait=0.3", finished["links"]["archive"], "/v1/jobs"):
                replies[front.get(path).status_code] += 1
        rolling.result()
        assert set(replies) == {200, 202}
        attempts = work.check(front, ids)

    winners = {
        (line["job_id"], line["attempt"]) for r in replicas for line in r.logged("job_succeeded")
    }
    assert len(winners) == len(dict(winners)), "a job finished twice"
    until(lambda: len(bucket.keys(cluster.prefix)) == 3 * work.jobs)
    print(f"\njobs by attempts: {dict(attempts)}; replies while rolling: {dict(replies)}")
    assert attempts[1] < work.jobs

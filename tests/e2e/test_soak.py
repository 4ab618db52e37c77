"""One server under abuse for minutes. `make test-soak` runs these."""

import contextlib
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from harness import QUICK, children_of, clip, free_port, until
from workload import Workload

pytestmark = pytest.mark.slow


def test_fifty_kills_across_two_hundred_jobs(serve):
    work = Workload(serve(), jobs=200)
    server = serve(workers=2, listen=f"127.0.0.1:{free_port()}")
    chance = random.Random(0)
    with ThreadPoolExecutor(8) as pool:
        submissions = []
        for kill in range(50):
            submissions += [pool.submit(work.submit, server, 4 * kill + n) for n in range(4)]
            time.sleep(chance.uniform(0, 0.6))
            server.kill()
            server.start()
        ids = [submission.result() for submission in submissions]
    attempts = work.check(server, ids)
    until(lambda: len(server.files()) == 3 * len(ids))
    print(f"\njobs by the number of attempts they took: {attempts}")
    assert attempts[1] < len(ids) - 10, "the kills should have hit running jobs"


def open_descriptors(server):
    own = [server.process.pid, *children_of(server.process.pid)]
    return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in own)


def use_like_anyone(server, seed, deadline):
    chance, replies = random.Random(seed), []
    while time.monotonic() < deadline:
        habit = chance.randrange(6)
        if habit == 0:
            replies.append(server.upload(b"not audio").status_code)
            continue
        reply = server.upload(clip(), QUICK, "/v1/separate" if habit == 1 else "/v1/jobs")
        replies.append(reply.status_code)
        if reply.status_code == 429:
            time.sleep(0.2)
            continue
        job = reply.headers["Location"]
        if habit == 2:
            replies.append(server.post(f"{job}/cancel").status_code)
        if habit == 3:
            with contextlib.suppress(requests.Timeout):
                server.get(f"{job}?wait=60", timeout=(60, 0.05))
        paths = {4: ["?wait=50", "/stems/source1", "/costs"], 5: ["/events", "/archive"]}
        replies += [server.get(job + path).status_code for path in paths.get(habit, [])]
        replies += [server.get("/v1/jobs?limit=5").status_code]
        replies += [server.request("DELETE", job).status_code]
    return Counter(replies)


def test_sixty_four_clients_for_two_minutes(serve):
    server = serve(workers=2, max_queue=24)
    server.request("DELETE", server.finish(server.submit())["links"]["self"])
    time.sleep(1)
    descriptors = open_descriptors(server)
    deadline, memory = time.monotonic() + 120, []
    with ThreadPoolExecutor(64) as pool:
        clients = [pool.submit(use_like_anyone, server, seed, deadline) for seed in range(64)]
        while time.monotonic() < deadline:
            memory.append(server.memory_mb())
            time.sleep(1)
    statuses = sum((client.result() for client in clients), Counter())
    quarter = len(memory) // 4
    early, late = max(memory[quarter : 2 * quarter]), max(memory[-quarter:])
    print(f"\nreplies {dict(statuses)}; peak MB, second quarter {early:.1f}, last {late:.1f}")
    assert max(statuses) < 500
    assert late < early * 1.15
    until(lambda: not server.files() and open_descriptors(server) <= descriptors)
    until(lambda: not [*server.data.glob("stemd-s*/[!v]*"), *server.data.glob("*/v1/*")])

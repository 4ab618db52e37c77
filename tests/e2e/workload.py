"""Many small jobs whose right results are known, for tests that disturb the servers."""

import contextlib
import time
from collections import Counter

import numpy as np
import pytest
import requests
from harness import QUICK, clip

KINDS = 5


def sizes(quick, full):
    """Parametrizes `count`: the first for `make test`, the second for `make test-soak`."""
    return pytest.mark.parametrize("count", [quick, pytest.param(full, marks=pytest.mark.slow)])


class Workload:
    def __init__(self, undisturbed, jobs, iterations=150):
        self.jobs = jobs
        self.options = {**QUICK, "iterations": iterations}
        ids = [undisturbed.submit(clip(10, kind), self.options) for kind in range(KINDS)]
        self.expected = [self.outcome(undisturbed, job_id)[1:] for job_id in ids]
        undisturbed.stop()

    def outcome(self, client, job_id):
        job = client.outwait(job_id)
        return job["attempt"], client.stems(job), job["result"]["costs"]

    def try_to_submit(self, client, number):
        key = {"Idempotency-Key": f"job-{number}"}
        return client.upload(clip(10, number % KINDS), self.options, headers=key, timeout=20)

    def submit(self, client, number):
        """Tries until it is accepted, as a client with an Idempotency-Key safely can."""
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            with contextlib.suppress(requests.RequestException):
                if (reply := self.try_to_submit(client, number)).status_code == 202:
                    return reply.json()["id"]
                assert reply.status_code in (502, 503, 507), reply.text
            time.sleep(0.1)
        raise TimeoutError(f"job {number} was never accepted")

    def check(self, client, ids):
        """Every job exists once, with an undisturbed run's result. Counts jobs by attempts."""
        assert len(set(ids)) == self.jobs
        listed = client.get("/v1/jobs?limit=1000").json()["jobs"]
        assert sorted(job["id"] for job in listed) == sorted(ids)
        attempts = Counter()
        for number, job_id in enumerate(ids):
            attempt, stems, costs = self.outcome(client, job_id)
            np.testing.assert_array_equal(stems, self.expected[number % KINDS][0])
            assert costs == self.expected[number % KINDS][1]
            attempts[attempt] += 1
        return attempts

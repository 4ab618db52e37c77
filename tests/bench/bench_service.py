"""How the service bears load, and how replicas scale. `make bench-service [ONLY=polls]` runs this.

The replica benchmarks need two cores and SeaweedFS's `weed` on the PATH.
"""

import http.client
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from dependencies import Postgres, SeaweedFS
from fake_s3 import FakeS3
from harness import ROOT, Server, children_of, clip
from scipy.signal import resample_poly

CORES = sorted(os.sched_getaffinity(0))
JOBS_PER_REPLICA = 10


def write_song(path: Path) -> bytes:
    """The demo twice over, as a 30 s stereo WAV at 44.1 kHz."""
    samples, rate = soundfile.read(ROOT / "demo/duo.flac")
    soundfile.write(path, resample_poly(np.tile(samples, (2, 1)), 44100, rate), 44100, "PCM_16")
    return path.read_bytes()


def serve(stack: ExitStack, folder: Path, **settings: Any) -> Server:
    server = Server(Path(tempfile.mkdtemp(dir=folder)), **settings)
    stack.callback(server.stop)
    return server


def poll(server: Server, job_id: str, seconds: float) -> list[float]:
    latencies, deadline = [], time.monotonic() + seconds
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        while (started := time.monotonic()) < deadline:
            connection.request("GET", f"/v1/jobs/{job_id}")
            connection.getresponse().read()
            latencies.append(time.monotonic() - started)
            time.sleep(0.01)
    return latencies


def polls(stack: ExitStack, folder: Path) -> None:
    """Eight clients poll every 10 ms, while every worker runs one default job after another."""
    song = write_song(folder / "song.wav")
    postgres = stack.enter_context(closing(Postgres(fsync="on")))
    shared = {"database": postgres.new_database(), "storage": folder / "store"}
    for name, settings in (("SQLite", {}), ("PostgreSQL", shared)):
        server = serve(stack, folder, workers=0, **settings)
        last = [server.submit(song, {}) for _ in range(25 * len(CORES))][-1]
        server.stop()
        server.start(workers=len(CORES))
        with ThreadPoolExecutor(8) as pool:
            runs = [pool.submit(poll, server, last, 8) for _ in range(8)]
        assert server.job(last)["status"] == "queued", "the workers ran out of work"
        server.stop()
        times = 1000 * np.concatenate([run.result() for run in runs])
        median, p99 = np.percentile(times, [50, 99])
        print(f"polls on {name}: {len(times)}, median {median:.1f} ms, p99 {p99:.1f} ms")


def cpu_seconds(pid: int) -> float:
    """Of a process and its children, living or reaped."""
    try:
        own = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    except OSError:  # it has just ended
        return 0
    return own / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children_of(pid)))


def meters(postgres: Postgres, url: str, store: SeaweedFS) -> np.ndarray:
    postmaster = int((postgres.folder / "data/postmaster.pid").read_text().split()[0])
    (log_bytes,) = postgres.query(url, "SELECT pg_current_wal_lsn() - '0/0'")
    (writes,) = postgres.query(url, "SELECT pg_current_xact_id()")
    cpu = [cpu_seconds(postmaster), cpu_seconds(store.process.pid)]
    return np.array([1000 * cpu[0], int(writes), int(log_bytes) / 1000, 1000 * cpu[1]])


def replicas(stack: ExitStack, folder: Path, storage: str = "s3://stems") -> None:
    """How fast one replica, then two, each held to one core, empty a queue of default jobs."""
    song = write_song(folder / "song.wav")
    postgres = stack.enter_context(closing(Postgres(fsync="on")))
    store = stack.enter_context(closing(SeaweedFS(Path(tempfile.mkdtemp(dir=folder)))))
    rates = []
    for count in (1, 2):
        url, jobs = postgres.new_database(), count * JOBS_PER_REPLICA
        shared = {"database": url, "storage": storage, "env": store.env}
        front = serve(stack, folder, workers=0, **shared)
        before = meters(postgres, url, store)
        ids = [front.submit(song, {}) for _ in range(jobs)]
        os.sync()
        started = time.monotonic()
        pins = [["taskset", "-c", str(core)] for core in CORES[:count]]
        workers = [serve(stack, folder, prefix=pin, **shared) for pin in pins]
        finished = [front.finish(job_id) for job_id in ids]
        rates.append(jobs / (time.monotonic() - started))
        size = sum(len(front.get(job["links"]["archive"]).content) for job in finished) / jobs
        database_ms, writes, log_kb, store_ms = (meters(postgres, url, store) - before) / jobs
        for server in (*workers, front):
            server.stop()
        print(
            f"{count} replica(s): {rates[-1]:.2f} jobs/s. Each job: database {database_ms:.0f} ms"
            f" of CPU, {writes:.0f} writes, {log_kb:.0f} kB of log; store {store_ms:.0f} ms of CPU,"
            f" {len(song) / 1e6:.1f} MB uploaded, {size / 1e6:.1f} MB of stems"
        )
    print(f"two replicas give {rates[1] / rates[0]:.2f} times the throughput of one")


def replicas_on_folder(stack: ExitStack, folder: Path) -> None:
    """The same with a shared folder, so that the store does not compete for the two cores."""
    replicas(stack, folder, str(folder / "store"))


def downloads(stack: ExitStack, folder: Path) -> None:
    """One client gets five minutes of stems from a store that takes 30 ms to begin each reply."""
    store = stack.enter_context(closing(FakeS3()))
    server = serve(stack, folder, storage="s3://stems", env=store.env)
    job = server.finish(server.submit(clip(300, rate=44100)))
    store.latency = 0.03
    paths = {"a stem": job["result"]["stems"][0]["url"], "the ZIP": job["links"]["archive"]}
    for name, path in paths.items():
        command = ["curl", "-fs", "--noproxy", "*", "-o", os.devnull, server.url + path]
        command += ["-w", "%{size_download} %{speed_download}"]
        runs = [subprocess.check_output(command).split() for _ in range(5)]
        size, speed = np.median(np.array(runs, dtype=float), axis=0) / 1e6
        print(f"{name}, {size:.0f} MB: {speed:.0f} MB/s, the median of {len(runs)}")


BENCHMARKS = {run.__name__: run for run in (polls, downloads, replicas, replicas_on_folder)}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as cleanup:
            BENCHMARKS[name](cleanup, Path(scratch))

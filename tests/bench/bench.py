"""Times stemd beside pyroomacoustics, on one thread unless a row says otherwise.

Inputs are made here from the demo recording and from simulated talkers. Each time is the best of a
few runs; on a busy machine, none of them means much.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyroomacoustics
import soundfile
from harness import BINARY, ROOT, Server, as_flags
from rooms import RATE, close_microphones, talker
from scipy.signal import resample_poly

METHODS = ["auto", "idlma", "duong", "wiener", "auxiva", "ilrma", "mnmf", "fastmnmf", "imm"]
PEERS = {
    "auxiva": pyroomacoustics.bss.auxiva,
    "ilrma": pyroomacoustics.bss.ilrma,
    "fastmnmf": pyroomacoustics.bss.fastmnmf2,
}
SCRATCH = Path(tempfile.mkdtemp())


@cache
def recording(kind: str, seconds: float, rate: int, channels: int = 2) -> Path:
    if kind == "talkers":
        random = np.random.default_rng(0)
        dry = [talker(random, min(seconds, 50)) for _ in range(channels)]
        samples, source_rate = close_microphones(random, dry).sum(axis=0), RATE
    else:
        samples, source_rate = soundfile.read(ROOT / "demo" / "duo.flac")
    if kind == "song":
        samples = samples[:, :1] * [1, 1] + np.roll(samples[:, 1:], source_rate, 0) * [0.8, 0.3]
    samples = resample_poly(samples, rate, source_rate, axis=0)
    samples += 1e-4 * np.random.default_rng(1).standard_normal(samples.shape)
    samples = (0.7 * samples / np.abs(samples).max()).astype(np.float32)
    path = SCRATCH / f"{kind}-{seconds}-{rate}-{channels}.wav"
    soundfile.write(path, np.resize(samples, (int(seconds * rate), channels)), rate, "PCM_16")
    return path


def seconds_of(work: Callable[[], object], runs: int = 3) -> float:
    times: list[float] = []
    while len(times) < runs and sum(times) < 8:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


@dataclass
class Job:
    seconds: float
    megabytes: float
    method: str
    stages: dict[str, float]

    def __str__(self) -> str:
        stages = ", ".join(f"{name} {t:.2f}" for name, t in self.stages.items() if t >= 0.005)
        return f"{self.seconds:.3f} s, {self.megabytes:.0f} MB, {self.method}: {stages}"


def run_once(path: Path, options: dict[str, object]) -> Job:
    shutil.rmtree(SCRATCH / "out", ignore_errors=True)
    command = [BINARY, "separate", "-q", str(path), "-o", str(SCRATCH / "out"), *as_flags(options)]
    started = time.perf_counter()
    # GNU time, because a child of this large process would inherit its peak memory.
    done = subprocess.run(["/usr/bin/time", "-f%M", *command], capture_output=True, check=True)
    seconds = time.perf_counter() - started
    result = json.loads((SCRATCH / "out" / "result.json").read_text())
    return Job(seconds, int(done.stderr.split()[-1]) / 1024, result["method"], result["timings"])


def cli(path: Path, threads: int = 1, **options: object) -> Job:
    jobs: list[Job] = []
    seconds_of(lambda: jobs.append(run_once(path, {"threads": threads, **options})))
    return min(jobs, key=lambda job: job.seconds)


def over_http(server: Server, path: Path, **options: object) -> float:
    def post() -> None:
        with path.open("rb") as body:
            headers = {"Accept": "application/json", "Content-Type": "audio/wav"}
            reply = server.post(
                "/v1/separate", params=options, data=body, headers=headers, timeout=3600
            )
        assert reply.json()["status"] == "succeeded", reply.text

    return seconds_of(post)


def peer_job(path: Path, method: str = "ilrma", iterations: int = 100) -> float:
    """The paper's settings: a 256 ms window, half overlap, and for NMF two bases."""

    def work() -> None:
        samples, rate = soundfile.read(path)
        size = 2 * round(0.128 * rate)
        window = pyroomacoustics.hamming(size)
        spectra = pyroomacoustics.transform.stft.analysis(samples, size, size // 2, win=window)
        bases = {} if method == "auxiva" else {"n_components": 2}
        outputs = PEERS[method](spectra, n_iter=iterations, **bases)
        pyroomacoustics.transform.stft.synthesis(outputs, size, size // 2, win=window)

    try:
        return seconds_of(work, 1)
    except np.linalg.LinAlgError:
        return float("nan")


def iteration(_: bool) -> None:
    print("ms an iteration on 2049 bins x 472 frames, preset=paper")
    for channels in (2, 4):
        path = recording("talkers", 471 * 2048 / 32000, 32000, channels)
        spectra = np.random.default_rng(0).standard_normal((472, 2049, channels, 2)) @ [1, 1j]
        rows = [("auxiva", None), ("idlma", None), ("ilrma", 2), ("ilrma", 20), ("fastmnmf", 20)]
        for method, bases in rows:
            options = {"preset": "paper", "window_ms": 128, "iterations": 100, "bases": bases}
            ours = (
                cli(
                    path,
                    1,
                    method=method,
                    **options,
                    refresh_every=100 if method == "idlma" else None,
                ).stages["demix"]
                / 100
            )
            peer = "auxiva" if method == "idlma" else method
            work = partial(PEERS[peer], spectra, **({"n_components": bases} if bases else {}))
            theirs = (
                seconds_of(partial(work, n_iter=5), 2) - seconds_of(partial(work, n_iter=1), 2)
            ) / 4
            name = f"{channels} channels, {method}" + (f", {bases} bases" if bases else "")
            against = f"peer's {peer:9} {1e3 * theirs:7.1f}  {theirs / ours:5.1f}x"
            print(f"  {name:32} {1e3 * ours:7.2f}  {against}")


def headline(_: bool) -> None:
    print("Default jobs, against the peer's ILRMA (100 iterations, 2 bases)")
    cases: list[tuple[str, Path, dict[str, object]]] = [
        ("duo, 30 s, 44.1 kHz", recording("duo", 30, 44100), {"stems": "vocals,drums"}),
        ("bleed, 50 s, 16 kHz", recording("talkers", 50, 16000), {"method": "ilrma"}),
        ("bleed, 50 s, 48 kHz", recording("talkers", 50, 48000), {"method": "ilrma"}),
        ("song, 30 s, 44.1 kHz", recording("song", 30, 44100), {"method": "wiener"}),
    ]
    for name, path, options in cases:
        job, peer = cli(path, 1, **options), peer_job(path)
        gain = job.seconds / cli(path, 2, **options).seconds
        print(f"  {name}: {job}")
        print(f"    peer {peer:.2f} s, {peer / job.seconds:.1f}x; two threads {gain:.2f}x")


def methods(full: bool) -> None:
    print("Every method with default options: command line; HTTP; the peer at the paper's settings")
    lengths = (5, 240, 1800) if full else (5,)
    sizes = [(s, rate, c) for s in lengths for rate in (16000, 48000) for c in (2, 4)]
    one_core = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
    with contextlib.ExitStack() as cleanup:
        server = Server(SCRATCH / "server", prefix=one_core)
        cleanup.callback(server.stop)
        for seconds, rate, channels in sizes if full else [sizes[0], sizes[3], (240, 16000, 2)]:
            print(f"  {seconds} s, {rate} Hz, {channels} channels")
            path = recording("talkers", seconds, rate, channels)
            for method in METHODS:
                job, http = cli(path, method=method), over_http(server, path, method=method)
                compared = method in PEERS and seconds <= (240 if full else 5)
                peer = f"; peer {peer_job(path, method):.2f} s" if compared else ""
                print(
                    f"    {method:9} {job}; HTTP {1e3 * (http - job.seconds):+.0f} ms{peer}",
                    flush=True,
                )


def limits(_: bool) -> None:
    print("Shares of this machine's limits")
    square = np.ones((1024, 1024), np.float32)
    sgemm = 2 * 1024**3 / seconds_of(lambda: square @ square, 10)
    # The shipped model's multiply-adds a frame, at 1000 / 30 frames a second, without tile margins.
    flops = 2 * 5.95e6 * 1000 / 30 * 30
    network = cli(recording("song", 30, 16000), method="wiener", stems="vocals").stages["network"]
    print(f"  sgemm {sgemm / 1e9:.0f} GFLOP/s; network {100 * flops / network / sgemm:.0f} % of it")
    spectra = np.ones(2049 * 480 * 4, np.float32)
    reading = seconds_of(lambda: spectra @ spectra, 20)
    options = {"method": "auxiva", "preset": "paper", "window_ms": 128, "iterations": 100}
    sweep = cli(recording("talkers", 471 * 2048 / 32000, 32000), 1, **options).stages["demix"] / 100
    bandwidth = spectra.nbytes / reading / 1e9
    print(f"  reading {bandwidth:.0f} GB/s; an AuxIVA sweep {100 * reading / sweep:.0f} % of it")


def tools(full: bool) -> None:
    print("stemd eval and stemd train")
    for seconds in (5, 240, 1800) if full else (5, 240):
        truth, estimate = recording("duo", seconds, 48000), recording("song", seconds, 48000)
        command = [BINARY, "eval", str(truth), str(estimate)]
        taken = seconds_of(partial(subprocess.check_output, command))
        print(f"  eval, {seconds} s at 48 kHz: {taken:.3f} s")
    recipe = json.loads((ROOT / "models" / "music" / "recipe.json").read_text())
    del recipe["rooms"]
    for kind in recipe["sets"].values():
        kind["files"] = {recording("duo", 30, 44100).name: 1}
    (SCRATCH / "recipe.json").write_text(json.dumps(recipe))
    train = [
        BINARY,
        "train",
        f"{SCRATCH}/recipe.json",
        f"--data={SCRATCH}",
        f"--out={SCRATCH}/m",
        "--threads=1",
    ]
    few, more = (
        seconds_of(partial(subprocess.check_output, [*train, f"--steps={n}"]), 1) for n in (1, 11)
    )
    print(f"  train, the music recipe: {(more - few) / 10:.3f} s a step")


def main() -> None:
    sections = {f.__name__: f for f in (iteration, headline, methods, limits, tools)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=" ".join(sections))
    parser.add_argument("--full", action="store_true", help="inputs up to 30 minutes; takes hours")
    arguments = parser.parse_args()
    try:
        for name in arguments.sections or sections:
            sections[name](arguments.full)
    finally:
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()

"""Times one job: on the command line, over HTTP, or by pyroomacoustics."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyroomacoustics
import soundfile
from harness import BINARY, Server, as_flags
from recordings import SCRATCH

PEERS = {
    "auxiva": pyroomacoustics.bss.auxiva,
    "ilrma": pyroomacoustics.bss.ilrma,
    "fastmnmf": pyroomacoustics.bss.fastmnmf2,
}


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*timers: Callable[[], float], runs: int, budget: float) -> list[float]:
    """The timers take turns, so that a slow spell of the machine falls on all of them."""
    rounds: list[list[float]] = []
    while len(rounds) < runs and sum(map(sum, rounds)) < budget:
        rounds.append([timer() for timer in timers])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


@dataclass
class Job:
    files: list[Path]
    options: dict[str, Any]
    # Of the runs on the command line with one thread.
    megabytes: float = 0
    results: list[Any] = field(default_factory=list)

    def on_command_line(self, threads: int = 1) -> float:
        folder = SCRATCH / "out"
        flags = as_flags({"threads": threads, **self.options})
        # GNU time, because a child of this large process would inherit its peak memory.
        command = ["/usr/bin/time", "-f%M", BINARY, "separate", "-q", *self.files, "-o", folder]
        started = time.perf_counter()
        done = subprocess.run([*command, *flags], capture_output=True, check=True)
        seconds = time.perf_counter() - started
        if threads == 1:
            self.megabytes = int(done.stderr.split()[-1]) / 1024
            self.results.append(json.loads((folder / "result.json").read_text()))
        shutil.rmtree(folder)
        return seconds

    def over_http(self, server: Server, accept: str = "application/json") -> float:
        """By curl's own clock, from the upload's first byte to the reply's last."""
        fields = [f"-Ffile=@{path}" for path in self.files]
        fields += [f"-F{name}={value}" for name, value in self.options.items()]
        curl = ["curl", "-fsS", "--noproxy", "*", "-o/dev/null", f"-HAccept: {accept}", *fields]
        os.sync()  # or the server's flush would pay for other files too
        report = ["-w", "%{time_total} %header{location}", f"{server.url}/v1/separate"]
        seconds, location = subprocess.check_output(curl + report, text=True).split()
        server.request("DELETE", location)
        return float(seconds)

    def seconds_in(self, stage: str) -> float:
        if not self.results:
            medians(self.on_command_line, runs=5, budget=3)
        return statistics.median(result["timings"][stage] for result in self.results)

    def __str__(self) -> str:
        timings = {stage: self.seconds_in(stage) for stage in self.results[0]["timings"]}
        stages = ", ".join(f"{name} {t:.2f}" for name, t in timings.items() if t >= 0.005)
        return f"{self.megabytes:.0f} MB, {self.results[0]['method']}: {stages}"


@contextlib.contextmanager
def serving(workers: int, **settings: object) -> Iterator[Server]:
    server = Server(SCRATCH / "server", workers=workers, **settings)
    try:
        yield server
    finally:
        server.stop()


def peer_iteration(method: str, spectra: np.ndarray, bases: int | None, runs: int) -> float:
    """Seconds, less what the peer spends before its first iteration and after its last."""
    work = partial(PEERS[method], spectra, **({"n_components": bases} if bases else {}))
    few, more = (partial(seconds_of, partial(work, n_iter=count)) for count in (1, 9))
    short, long = medians(few, more, runs=runs, budget=8)
    return (long - short) / 8


def peer_job(files: list[Path], method: str = "ilrma", iterations: int = 100) -> float:
    """The paper's settings: a 256 ms window, half overlap, and for NMF two bases."""

    def work() -> None:
        samples = np.column_stack([soundfile.read(path)[0] for path in files])
        size = 2 * round(0.128 * soundfile.info(files[0]).samplerate)
        window = pyroomacoustics.hamming(size)
        spectra = pyroomacoustics.transform.stft.analysis(samples, size, size // 2, win=window)
        bases = {} if method == "auxiva" else {"n_components": 2}
        outputs = PEERS[method](spectra, n_iter=iterations, **bases)
        pyroomacoustics.transform.stft.synthesis(outputs, size, size // 2, win=window)

    try:
        return seconds_of(work)
    except np.linalg.LinAlgError:
        return float("nan")

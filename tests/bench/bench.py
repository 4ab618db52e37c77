"""Times stemd beside pyroomacoustics, on one thread unless a row says otherwise.

Each time is a median; on a busy machine, none of them means much. docs/speed.md explains the rest.
"""

import argparse
import itertools
import json
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
from demucs_files import PUBLISHED, write_model
from harness import BINARY, ROOT
from recordings import SCRATCH, file_per_microphone, recording
from runners import (
    PEERS,
    Job,
    medians,
    peer_iteration,
    peer_job,
    seconds_of,
    serving,
)

METHODS = "auto idlma duong wiener network auxiva ilrma cacgmm mnmf fastmnmf imm"
SHORT, MEDIUM, LONG = 5, 240, 1800


def default_jobs(own: list[Path]) -> dict[str, Job]:
    if own:
        return {str(path): Job([path], {}) for path in own}
    return {
        "duo, 30 s, 44.1 kHz": Job([recording("duo", 30, 44100)], {"stems": "vocals,drums"}),
        "bleed, 50 s, 16 kHz": Job(file_per_microphone(recording("talkers", 50, 16000)), {}),
        "bleed, 50 s, 48 kHz": Job(file_per_microphone(recording("talkers", 50, 48000)), {}),
        "song, 30 s, 44.1 kHz": Job(
            [recording("song", 30, 44100)], {"stems": "vocals,accompaniment"}
        ),
    }


def headline(arguments: argparse.Namespace) -> None:
    print("Default jobs, against the peer's ILRMA (100 iterations, 2 bases)")
    with serving(workers=1) as server:
        for name, job in default_jobs(arguments.file).items():
            peer = peer_job(job.files)
            one, two = medians(
                job.on_command_line, partial(job.on_command_line, 2), runs=21, budget=30
            )
            alone, answered, zipped = medians(
                job.on_command_line,
                partial(job.over_http, server),
                partial(job.over_http, server, "application/zip"),
                runs=21,
                budget=45,
            )
            print(f"  {name}: {one:.3f} s, {job}")
            print(f"    peer {peer:.2f} s, {peer / one:.1f}x")
            print(f"    two threads {two:.3f} s, {one / two:.2f}x")
            answered, zipped = (1e3 * (seconds - alone) for seconds in (answered, zipped))
            print(f"    HTTP {answered:+.0f} ms, with the ZIP {zipped:+.0f} ms")


def tracks(_: argparse.Namespace) -> None:
    print("Default jobs on many tracks of 40 s at 16 kHz; and two threads on four minutes")
    jobs = {n: Job(file_per_microphone(recording("talkers", 40, 16000, n)), {}) for n in (2, 8, 16)}
    times = medians(*(job.on_command_line for job in jobs.values()), runs=3, budget=20)
    for (count, job), seconds in zip(jobs.items(), times, strict=True):
        print(f"  {count} tracks: {seconds:.2f} s, {seconds / times[0]:.1f} times two; {job}")
    for name, job in {
        "duo": Job([recording("duo", MEDIUM, 44100)], {"stems": "vocals,drums"}),
        "two tracks": Job(file_per_microphone(recording("talkers", MEDIUM, 48000)), {}),
        "song": Job([recording("song", MEDIUM, 44100)], {}),
    }.items():
        one, two = medians(job.on_command_line, partial(job.on_command_line, 2), runs=3, budget=9)
        print(f"  {name}: {one:.2f} s, two threads {one / two:.2f}x; {job}")


def demucs(arguments: argparse.Namespace) -> None:
    print("htdemucs with random weights, whole job, against the demucs package on one thread")
    (model,) = write_model(SCRATCH / "models" / "htdemucs.safetensors", PUBLISHED)
    with serving(workers=1, models_dir=model.parent) as server:
        for seconds, rate, _ in arguments.size or [(30, 44100, 2)]:
            path = recording("song", seconds, rate)
            script = [arguments.torch_python, ROOT / "tests/peers/run_demucs.py"]
            peer = partial(subprocess.run, [*script, path, SCRATCH / "peer", model], check=True)
            job = Job([path], {"models_dir": model.parent})
            one, two, http, theirs = medians(
                job.on_command_line,
                partial(job.on_command_line, 2),
                partial(Job([path], {}).over_http, server),
                partial(seconds_of, peer),
                runs=3,
                budget=90,
            )
            print(f"  {seconds} s: {one:.1f} s, {job}")
            print(f"    peer {theirs:.1f} s, {theirs / one:.2f}x; two threads {one / two:.2f}x")
            print(f"    HTTP {http - one:+.2f} s")


def workers(_: argparse.Namespace) -> None:
    print("Default duo jobs a second, from the first upload to the last result")
    audio = recording("duo", 30, 44100).read_bytes()

    def seconds_a_job(count: int) -> float:
        with serving(count) as server:

            def drain() -> None:
                for job in [server.submit(audio, {}) for _ in range(12 * count)]:
                    server.finish(job)

            return seconds_of(drain) / (12 * count)

    one, two = medians(partial(seconds_a_job, 1), partial(seconds_a_job, 2), runs=5, budget=9)
    print(f"  one worker {1 / one:.2f}, two {1 / two:.2f}: {one / two:.2f}x")


def iteration(_: argparse.Namespace) -> None:
    print("ms an iteration on 2049 bins x 472 frames, preset=paper")
    rows = [("auxiva", None), ("idlma", None), ("ilrma", 2), ("ilrma", 20), ("fastmnmf", 20)]
    for channels, (method, bases) in itertools.product((2, 4), rows):
        path = recording("talkers", 471 * 2048 / 32000, 32000, channels)
        spectra = np.random.default_rng(0).standard_normal((472, 2049, channels, 2)) @ [1, 1j]
        options = {"method": method, "preset": "paper", "window_ms": 128, "iterations": 100}
        options |= {"refresh_every": 100} if method == "idlma" else {"bases": bases}
        ours = Job([path], options).seconds_in(options["method"]) / 100
        peer = "auxiva" if method == "idlma" else method
        theirs = peer_iteration(peer, spectra, bases, runs=3)
        name = f"{channels} channels, {method}" + (f", {bases} bases" if bases else "")
        against = f"peer's {peer:9} {1e3 * theirs:7.1f}  {theirs / ours:5.1f}x"
        print(f"  {name:32} {1e3 * ours:7.2f}  {against}")


def sizes(arguments: argparse.Namespace) -> list[tuple[int, int, int]]:
    if arguments.size:
        return [tuple(size) for size in arguments.size]
    if arguments.full:
        return list(itertools.product((SHORT, MEDIUM, LONG), (16000, 48000), (2, 4)))
    return [(SHORT, 16000, 2), (SHORT, 48000, 4), (MEDIUM, 16000, 2)]


def beside_peer(job: Job, seconds: int) -> str:
    """The peer holds a whole recording at once, and has no room for a long one."""
    method = job.options["method"]
    if method not in PEERS or seconds > MEDIUM:
        return ""
    if seconds > SHORT:
        return f"; peer {peer_job(job.files, method, 10):.1f} s for a tenth of its iterations"
    return f"; peer {peer_job(job.files, method):.2f} s"


def methods(arguments: argparse.Namespace) -> None:
    print("Every method with default options: command line; HTTP; the peer at the paper's settings")
    with serving(workers=1) as server:
        for seconds, rate, channels in sizes(arguments):
            print(f"  {seconds} s, {rate} Hz, {channels} channels")
            for method in METHODS.split():
                job = Job([recording("talkers", seconds, rate, channels)], {"method": method})
                alone, http = medians(
                    job.on_command_line, partial(job.over_http, server), runs=5, budget=6
                )
                print(
                    f"    {method:9} {alone:.3f} s; HTTP {1e3 * (http - alone):+.0f} ms"
                    f"{beside_peer(job, seconds)}; {job}"
                )


def kernels(_: argparse.Namespace) -> None:
    print("Shares of this machine's limits")
    square = np.ones((1024, 1024), np.float32)
    sgemm = 2 * 1024**3 / min(seconds_of(lambda: square @ square) for _ in range(10))
    # The shipped model's multiply-adds a frame, at 1000 / 30 frames a second, without tile margins.
    operations = 2 * 5.95e6 * 1000 / 30 * 30
    song = Job([recording("song", 30, 16000)], {"method": "network", "stems": "vocals"})
    rate = operations / song.seconds_in("network")
    print(
        f"  The network {rate / 1e9:.0f} GFLOP/s: {rate / sgemm:.0%} of sgemm's {sgemm / 1e9:.0f}"
    )
    subprocess.run([Path(BINARY).parent / "tests" / "kernel_shares"], check=True)


def command_seconds(*arguments: object) -> float:
    work = partial(subprocess.run, [BINARY, *map(str, arguments)], capture_output=True, check=True)
    return medians(partial(seconds_of, work), runs=3, budget=6)[0]


def tools(arguments: argparse.Namespace) -> None:
    print("stemd eval of one stem; stemd train, by the music recipe with that file for every set")
    recipe = json.loads((ROOT / "models" / "music" / "recipe.json").read_text())
    del recipe["rooms"]
    for seconds, rate, channels in sizes(arguments):
        path = recording("talkers", seconds, rate, channels)
        for kind in recipe["sets"].values():
            kind["files"] = {path.name: 1}
        (SCRATCH / "recipe.json").write_text(json.dumps(recipe))
        train = [
            "train",
            SCRATCH / "recipe.json",
            "--data",
            SCRATCH,
            "-o",
            SCRATCH / "m",
            "--threads=1",
        ]
        few, more = (command_seconds(*train, f"--steps={steps}") for steps in (1, 21))
        scoring = command_seconds("eval", path, path)
        print(
            f"  {seconds} s, {rate} Hz, {channels} channels: eval {scoring:.3f} s;"
            f" train {few:.1f} s to load and validate, {(more - few) / 20:.2f} s a step"
        )


def main() -> None:
    sections = {
        f.__name__: f for f in (headline, tracks, workers, iteration, kernels, methods, tools)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=" ".join(sections))
    parser.add_argument("--full", action="store_true", help="every size, up to 30 minutes")
    parser.add_argument(
        "--size", action="append", nargs=3, type=int, metavar=("SECONDS", "RATE", "CHANNELS")
    )
    parser.add_argument("--file", action="append", type=Path, help="your own, for `headline`")
    parser.add_argument("--torch-python", help="for the section `demucs`, which runs only if named")
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        (sections | {"demucs": demucs})[name](arguments)


if __name__ == "__main__":
    main()

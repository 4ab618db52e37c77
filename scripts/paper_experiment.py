#!/usr/bin/python3
"""Repeat the experiment of the GGD-IDLMA paper on your own stems and room responses.

STEMS holds a folder for each song, with files named bass.*, drums.* and vocals.*; songs that lack
one are skipped. Each room response is a file of two or more channels. Writes OUT/table.md (mean SDR
improvement) and OUT/convergence.png. Needs numpy, scipy, soundfile and matplotlib.
"""

import argparse
import json
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from matplotlib.figure import Figure
from scipy.signal import fftconvolve, resample_poly

STEMD = Path(__file__).resolve().parents[1] / "build" / "stemd"
RATE = 8000
WINDOW_MS = {"bass": 512, "drums": 256}
BLIND = {"MNMF": "mnmf", "ILRMA": "ilrma"}


def systems(betas: list[float]) -> dict[str, list[str]]:
    flags = {name: [f"--method={method}", "--bases=20"] for name, method in BLIND.items()}
    flags |= {"DNN+WF": ["--method=wiener"], "Duong+DNN": ["--method=duong"]}
    flags["Gauss-IDLMA"] = ["--method=idlma", "--beta=2"]
    return flags | {f"GGD-IDLMA, beta {b:g}": ["--method=idlma", f"--beta={b}"] for b in betas}


def read(path: Path) -> np.ndarray:
    samples, rate = soundfile.read(path, always_2d=True)
    return resample_poly(samples, RATE, rate, axis=0)


def render(parts: dict[str, tuple[Path, Path]], start: float, folder: Path) -> None:
    """Writes 30 s of each part in its room, at equal power, and their mixture."""
    dry = {name: read(stem)[int(start * RATE) :][: 30 * RATE] for name, (stem, _) in parts.items()}
    length = min(map(len, dry.values()))
    (folder / "truth").mkdir(parents=True, exist_ok=True)
    mix = np.zeros((length, 2))
    for name, (_, room) in parts.items():
        image = fftconvolve(dry[name].mean(axis=1, keepdims=True), read(room)[:, :2], axes=0)
        image = 0.03 * image[:length] / image[:length].std()
        soundfile.write(folder / "truth" / f"{name}.wav", image, RATE, "FLOAT")
        mix += image
    soundfile.write(folder / "mix.wav", mix, RATE, "FLOAT")


def score(folder: Path, flags: list[str]) -> tuple[float, list[float]]:
    """Returns the mean SDR improvement, and the cost of each iteration."""
    out = folder / "stems"
    for stale in out.glob("*"):
        stale.unlink()
    separate = [STEMD, "separate", "-q", folder / "mix.wav", "-o", out, "--preset=paper", *flags]
    subprocess.run([str(word) for word in separate], check=True)
    scores = json.loads(subprocess.check_output([STEMD, "eval", folder / "truth", out, "--json"]))
    costs = json.loads((out / "result.json").read_text())["costs"]
    return scores["mean"]["sdr_improvement"], [entry["cost"] for entry in costs]


def plot(costs: dict[str, list[float]], title: str, path: Path) -> None:
    shown = [name for name in costs if costs[name] and ("beta" not in name or "1.94" in name)]
    figure = Figure((2.3 * len(shown), 2.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        axes.plot(range(1, len(costs[name]) + 1), np.array(costs[name]) / 1e6, linewidth=1.2)
        axes.set_title(name, fontsize=10)
        axes.set_xlabel("iteration")
    figure.suptitle(f"Cost in millions on {title}; a network refresh starts a new objective")
    figure.savefig(path, dpi=90)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stems", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--instrument-room", type=Path, required=True)
    parser.add_argument("--vocal-rooms", type=Path, nargs="+", required=True, help="used in turn")
    parser.add_argument("--start", type=float, default=0, help="seconds into each song (paper: 30)")
    parser.add_argument("--betas", type=float, nargs="*", default=[1.98, 1.94, 1.8, 1.4, 1])
    parser.add_argument("--bass-model", default="music", help="a model's name or file")
    parser.add_argument("--drums-model", default="music")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    found = [
        {file.stem: file for file in song.glob("*")} for song in sorted(arguments.stems.iterdir())
    ]
    songs = [files for files in found if {"bass", "drums", "vocals"} <= files.keys()]
    if not songs:
        raise SystemExit(f"no folder in {arguments.stems} has bass, drums and vocals")
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number, files in enumerate(songs):
        for turn, (instrument, window_ms) in enumerate(WINDOW_MS.items(), number):
            folder = arguments.out / f"{files['vocals'].parent.name}-{instrument}"
            vocal_room = arguments.vocal_rooms[turn % len(arguments.vocal_rooms)]
            rooms = {instrument: arguments.instrument_room, "vocals": vocal_room}
            render(
                {name: (files[name], room) for name, room in rooms.items()}, arguments.start, folder
            )
            model = getattr(arguments, f"{instrument}_model")
            costs = {}
            for name, flags in systems(arguments.betas).items():
                flags += (
                    [] if name in BLIND else [f"--model={model}", f"--stems={instrument},vocals"]
                )
                flags += [] if name == "DNN+WF" else [f"--window-ms={window_ms}"]
                improvement, costs[name] = score(folder, flags)
                scores[name][instrument].append(improvement)
                print(f"{folder.name:28} {name:24} {improvement:6.2f}", flush=True)
            if number == turn == 0:
                plot(costs, folder.name, arguments.out / "convergence.png")
    rows = ["| Method | Bass and vocals | Drums and vocals |", "|---|---|---|"]
    for name, pairs in scores.items():
        rows.append(f"| {name} | {np.mean(pairs['bass']):.1f} | {np.mean(pairs['drums']):.1f} |")
    (arguments.out / "table.md").write_text("\n".join(rows) + "\n")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()

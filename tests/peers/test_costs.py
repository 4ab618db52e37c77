"""From the same start, our costs follow ssspy's for 20 iterations."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from harness import BINARY
from rooms import RATE, close_microphones, talker
from scipy.signal import get_window
from ssspy.bss.ilrma import GGDILRMA, GaussILRMA
from ssspy.bss.iva import AuxLaplaceIVA

SIZE, HOP, BASES, ITERATIONS = 1024, 512, 3, 20
pytestmark = pytest.mark.parametrize("channels", [2, 3, 4])


class Problem:
    def __init__(self, folder, channels):
        random = np.random.default_rng(channels)
        mix = close_microphones(random, [talker(random, 12) for _ in range(channels)]).sum(axis=0)
        mix = (mix + 1e-3 * random.standard_normal(mix.shape)).astype(np.float32)
        soundfile.write(folder / "mix.wav", mix, RATE, "FLOAT")
        self.folder = folder
        self.frames = -(-len(mix) // HOP) + 1
        window = get_window("hamming", SIZE)
        padded = np.pad(mix.T / np.sqrt(np.mean(mix**2.0)), [(0, 0), (SIZE // 2, 2 * SIZE)])
        cut = np.lib.stride_tricks.sliding_window_view(padded, SIZE, 1)[:, ::HOP][:, : self.frames]
        self.spectra = np.fft.rfft(cut * window / np.linalg.norm(window)).transpose(0, 2, 1)
        self.bins = self.spectra.shape[1]
        noise = random.standard_normal((self.bins, channels, channels, 2)) @ [1, 1j]
        self.demixing = np.eye(channels) + 0.1 * noise
        self.basis = random.uniform(0.1, 1, (channels, self.bins, BASES))
        self.activation = random.uniform(0.1, 1, (channels, BASES, self.frames))

    def ours(self, *options):
        """Per frame, as ssspy reports it."""
        self.demixing.tofile(self.folder / "demixing")
        self.basis.astype(np.float32).tofile(self.folder / "basis")
        self.activation.astype(np.float32).tofile(self.folder / "activation")
        command = [Path(BINARY).parent / "tests" / "from_start", self.folder / "mix.wav"]
        command += [self.folder, str(self.bins), str(self.frames), "preset=paper", *options]
        command += [f"iterations={ITERATIONS}", f"window_ms={1000 * SIZE / RATE}"]
        return np.array(subprocess.check_output(command).split(), float) / self.frames

    def theirs(self, method, **start):
        method(self.spectra, n_iter=ITERATIONS, demix_filter=self.demixing.copy(), **start)
        return np.array(method.loss[1:])


def assert_follows(ours, theirs):
    print("largest relative difference", np.abs(ours / theirs - 1).max())
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)


def test_auxiva(tmp_path, channels):
    problem = Problem(tmp_path, channels)
    assert_follows(problem.ours("method=auxiva"), problem.theirs(AuxLaplaceIVA()))


@pytest.mark.parametrize(("beta", "domain"), [(2, 2), (2, 1), (1.94, 2), (1, 1), (0.6, 2)])
def test_ilrma(tmp_path, channels, beta, domain):
    problem = Problem(tmp_path, channels)
    ours = problem.ours("method=ilrma", f"bases={BASES}", f"beta={beta}", f"domain={domain}")
    peer = GaussILRMA(BASES, domain=domain) if beta == 2 else GGDILRMA(BASES, beta, domain=domain)
    # ssspy leaves out equation 6's factor 2 / beta, which rescales r and shifts the cost.
    scale = (beta / 2) ** (domain / beta)
    theirs = problem.theirs(peer, basis=problem.basis * scale, activation=problem.activation.copy())
    assert_follows(ours, theirs - channels * problem.bins * 2 / domain * np.log(scale))

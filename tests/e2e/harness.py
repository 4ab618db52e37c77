"""Runs the real binary for end-to-end tests, and makes small recordings for it."""

import contextlib
import functools
import io
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import requests
import soundfile

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("STEMD_BINARY", str(ROOT / "build" / "stemd"))
PATIENCE = 60
NO_PULLED_MODELS = {"XDG_DATA_HOME": "/nonexistent"}
TRIAL = "trial"  # the file that the health checks write now and then
QUICK = {"method": "auxiva", "iterations": 2, "window_ms": 32}
# On a clip of 20 s, minutes of work: tests always end such a job themselves.
SLOW = {"method": "ilrma", "iterations": 10000, "bases": 128, "window_ms": 32}


def mixture(seconds=0.5, seed=0, rate=8000, channels=2):
    """Noises that come and go independently, mixed onto as many microphones."""
    random = np.random.default_rng(seed)
    frames = int(seconds * rate)
    levels = random.random((frames // 400 + 1, channels)).repeat(400, axis=0)[:frames] ** 4
    sources = levels * random.standard_normal((frames, channels))
    return (0.1 * sources @ (0.4 + 0.6 * np.eye(channels))).astype(np.float32)


def to_wav(samples, rate=8000):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, "FLOAT", format="WAV")
    return file.getvalue()


@functools.cache  # also because a float WAV holds the time at which it was written
def clip(seconds=0.5, seed=0, rate=8000, channels=2):
    return to_wav(mixture(seconds, seed, rate, channels), rate)


def samples_of(content):
    return soundfile.read(io.BytesIO(content), dtype="float32")[0]


def until(condition, seconds=PATIENCE):
    """Polls for a true value, and returns it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def environment(**extra):
    own = ("STEMD_", "AWS_", "PG")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    # GLib's own allocator hides memory's comings and goings from the sanitizers.
    return {**kept, "G_SLICE": "always-malloc", **NO_PULLED_MODELS, **extra}


def as_flags(options):
    """Leaves out those whose value is None."""
    given = {name: value for name, value in options.items() if value is not None}
    return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]


def run(*arguments, env=None, **options):
    return subprocess.run(
        [BINARY, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="surrogateescape",
        timeout=PATIENCE,
        env=environment(**env or {}),
        **options,
    )


def children_of(pid):
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, path.read_text().split())
    return found


def read_events(response):
    """Yields (name, data, id) for each server-sent event."""
    fields = {}
    for line in response.iter_lines(chunk_size=None, decode_unicode=True):
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line and "data" in fields:
            yield fields["event"], json.loads(fields["data"]), fields["id"]
            fields = {}


class Client:
    def __init__(self, url, key=None):
        self.url = url
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

    def request(self, method, path, headers=None, timeout=PATIENCE, **options):
        with requests.Session() as session:
            session.trust_env = False
            headers = {**self.headers, **(headers or {})}
            url = path if path.startswith(self.url) else self.url + path
            return session.request(method, url, headers=headers, timeout=timeout, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def upload(self, audio=None, options=QUICK, path="/v1/jobs", name="mix.wav", **more):
        return self.post(path, files={"file": (name, audio or clip())}, data=options, **more)

    def submit(self, audio=None, options=QUICK, **more):
        response = self.upload(audio, options, **more)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def job(self, job_id, **query):
        response = self.get(f"/v1/jobs/{job_id}", params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def finish(self, job_id, status="succeeded"):
        job = self.job(job_id, wait=PATIENCE - 5)
        assert job["status"] == status, job
        return job

    def outwait(self, job_id):
        """As `finish`, for a job that may take minutes."""
        until(lambda: self.job(job_id, wait=10)["status"] not in ("queued", "running"), 600)
        return self.finish(job_id)

    def await_status(self, job_id, status):
        until(lambda: self.job(job_id)["status"] == status)

    def start_slow_job(self, seconds=20):
        """Returns once the job is well under way."""
        job_id = self.submit(clip(seconds), SLOW)
        until(lambda: self.get(f"/v1/jobs/{job_id}/costs").json()["costs"])
        return job_id

    def stems(self, job):
        return [samples_of(self.get(stem["url"]).content) for stem in job["result"]["stems"]]


class Server(Client):
    """`stemd serve` on a free loopback port. Keyword settings become flags."""

    def __init__(self, folder, keys=(), env=None, prefix=(), **settings):
        super().__init__(None, keys[0] if keys else None)
        folder.mkdir(parents=True, exist_ok=True)
        self.data = folder / "data"
        self.log_path = folder / "log"
        self.log_path.touch()
        self.env = environment(**{"STEMD_API_KEYS": ",".join(keys), "no_proxy": "*"} | (env or {}))
        self.prefix = prefix
        self.settings = {"listen": "127.0.0.1:0", "data_dir": self.data, "workers": 1, **settings}
        self.start()

    def start(self, **changes):
        self.settings.update(changes)
        flags = as_flags(self.settings)
        starts = len(self.logged("listening"))
        with self.log_path.open("ab") as log:
            command = [*self.prefix, BINARY, "serve", *flags]
            self.process = subprocess.Popen(command, stderr=log, env=self.env)
        until(lambda: self.process.poll() is not None or len(self.logged("listening")) > starts)
        assert self.process.poll() is None, self.log_path.read_text()
        self.url = self.logged("listening")[-1]["url"]
        self.port = int(self.url.rpartition(":")[2])

    def logged(self, event):
        lines = self.log_path.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if f'"event":"{event}"' in line]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def job_processes(self):
        launchers = children_of(self.process.pid)
        monitors = [pid for launcher in launchers for pid in children_of(launcher)]
        return [pid for monitor in monitors for pid in children_of(monitor)]

    def job_process(self):
        """The one running job's, once the process that probed an upload has gone."""
        return until(lambda: len(found := self.job_processes()) == 1 and found[0])

    def files(self):
        """Uploads, stems and scratch files in the data folder."""
        walk = (os.walk(self.data / name) for name in ("stemd-store", "stemd-scratch"))
        found = (name for tree in walk for _, _, names in tree for name in names)
        return sorted(name for name in found if name != TRIAL)

    def is_ready(self):
        return self.get("/readyz").ok

    def await_unready(self):
        """Returns the reason."""
        return until(lambda: self.get("/readyz").json().get("detail"))

    def memory_mb(self, kind="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{kind}:")[2].split()[0]) * 1024 / 1e6

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Stops it without grace, and fails on any line but the log's, such as a sanitizer's."""
        if self.process.poll() is None:
            for number in (signal.SIGCONT, signal.SIGTERM, signal.SIGINT):
                self.process.send_signal(number)
            try:
                assert self.process.wait(PATIENCE) == 0, self.log_path.read_text()[-4000:]
            finally:
                self.kill()
        stray = [line for line in self.log_path.read_text().splitlines() if line[:1] != "{"]
        assert not stray, "\n".join(stray[:80])

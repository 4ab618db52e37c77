"""Makes a folder of tests/released with the binary in STEMD_BINARY; see the README there."""

import hashlib
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from harness import QUICK, Server, clip, run, until
from rooms import write_solos

KEY = "released-key"
HEADERS = ("Content-Type", "Content-Disposition", "ETag")
PARTS = ("", "/costs", "/archive", "/melody", "/melody.csv")
MELODY = "0,220\n0.1,220\n0.2,220\n"


def reply_to(server, path):
    """What a client gets, without the parts that differ from one request to the next."""
    response = server.get(path, headers={"X-Request-Id": "released"})
    reply = {name: response.headers.get(name) for name in HEADERS}
    reply["status"] = response.status_code
    if "json" in reply["Content-Type"]:
        return reply | {"json": json.loads(re.sub(r'\?expires=[^"]*', "", response.text))}
    return reply | {"sha256": hashlib.sha256(response.content).hexdigest()}


def upload_for_imm(server, audio, idempotency_key):
    return server.post(
        "/v1/jobs",
        files={"file": ("song.wav", audio), "melody": ("notes.csv", MELODY)},
        data={"method": "imm", "iterations": 2},
        headers={"Idempotency-Key": idempotency_key},
    )


def make_jobs(server):
    """Returns their ids by name, and leaves the server without workers."""
    microphones = [("file", (f"mic é{k}.wav", clip(0.25, k, channels=1))) for k in (1, 2)]
    tracks = server.post("/v1/jobs", files=microphones, data=QUICK | {"format": "flac"})
    ids = {
        "images": server.submit(clip(0.25)),
        "tracks": tracks.json()["id"],
        "imm": upload_for_imm(server, clip(0.25), "imm").json()["id"],
        "failed": server.submit(clip(0.25, channels=1)),
    }
    for name, job_id in ids.items():
        server.finish(job_id, "failed" if name == "failed" else "succeeded")
    server.stop()
    server.start(workers=0)
    ids["cancelled"] = server.submit(clip(0.25))
    server.post(f"/v1/jobs/{ids['cancelled']}/cancel").raise_for_status()
    until(lambda: "1" not in server.files())  # the ended jobs' uploads are gone
    ids["queued"] = upload_for_imm(server, clip(0.25), "queued").json()["id"]
    return ids


def make(folder, scratch):
    write_solos(scratch)
    model = folder / "buzz.safetensors"
    run("train", folder / "recipe.json", "--data", scratch, "-o", model).check_returncode()
    server = Server(scratch, keys=[KEY], retention_seconds=10**10)
    try:
        ids = make_jobs(server)
        paths = ["/v1/jobs"]
        for job_id in ids.values():
            stems = (server.job(job_id)["result"] or {}).get("stems", [])
            parts = [*PARTS, *(f"/stems/{stem['name']}" for stem in stems)]
            paths += [f"/v1/jobs/{job_id}{part}" for part in parts]
        replies = {path: reply_to(server, path) for path in paths}
    finally:
        server.stop()
    shutil.copytree(server.data, folder / "data")
    (folder / "replies.json").write_text(json.dumps({"ids": ids, "replies": replies}) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        make(Path(sys.argv[1]), Path(temporary))

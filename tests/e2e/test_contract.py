"""Tools that know only openapi.yaml, against the real server. `make test-contract` runs these."""

import subprocess

import pytest
from harness import ROOT, clip

pytestmark = pytest.mark.slow

GENERATED_CLIENT_USE = """
import sys
from stemd_client import AuthenticatedClient
from stemd_client.api.jobs import create_job, get_job
from stemd_client.api.results import get_stem
from stemd_client.models import OptionsMethod, Upload
from stemd_client.types import File

client = AuthenticatedClient(sys.argv[1], token="k", httpx_args={"trust_env": False})
upload = Upload(file=[File(open("mix.wav", "rb"), "mix.wav")], method=OptionsMethod.AUXIVA)
job = get_job.sync(create_job.sync(client=client, body=upload).id, client=client, wait=50)
stem = get_stem.sync(job.id, job.result.stems[0].name, client=client)
open("stem.wav", "wb").write(stem.payload.read())
"""


def test_schemathesis_finds_nothing(serve, tmp_path):
    server = serve(keys=["k"])
    for audio in (clip(), clip(seed=1), clip(channels=1)):  # for it to find in the list
        server.job(server.submit(audio), wait=30)
    command = ["schemathesis", f"--config-file={ROOT}/tests/e2e/schemathesis.toml", "run"]
    target = [f"{server.url}/openapi.yaml", "--header=Authorization: Bearer k"]
    subprocess.run([*command, *target, "--checks=all", "--seed=1"], cwd=tmp_path, check=True)


def test_a_generated_client_separates_a_file(serve, tmp_path):
    server = serve(keys=["k"])
    (tmp_path / "mix.wav").write_bytes(clip())
    generate = ["openapi-python-client", "generate", "--meta=none", f"--path={ROOT}/openapi.yaml"]
    subprocess.run(generate, cwd=tmp_path, check=True)
    subprocess.run(["python", "-c", GENERATED_CLIENT_USE, server.url], cwd=tmp_path, check=True)
    assert (tmp_path / "stem.wav").read_bytes()[:4] == b"RIFF"

"""A data folder, a model and a recipe from an earlier release still work."""

import contextlib
import io
import json
import shutil
import sqlite3
import zipfile

import numpy as np
import pytest
from harness import ROOT, run, samples_of
from released import KEY, reply_to, upload_for_imm
from rooms import buzz_improvement, write_solos

RELEASE = ROOT / "tests/released/0.1.0"
RECORDED = json.loads((RELEASE / "replies.json").read_text())
IDS = RECORDED["ids"]


def stored(job, file):
    return (RELEASE / "data/stemd-store/v1" / IDS[job] / file).read_bytes()


def without_additions(now, then):
    """Later versions may add members to an object, and change nothing else."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(now[key], then[key]) for key in now.keys() & then.keys()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


def copy_to_postgres(database, postgres, url):
    """The release wrote the same SQL to both."""
    schema = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid"
    statements = [sql for (sql,) in database.execute(schema)]
    statements += [line.rstrip(";") for line in database.iterdump() if line.startswith("INSERT")]
    postgres.query(url, ";".join(statements))


@pytest.fixture(params=["sqlite", "postgres"])
def upgraded(request, serve, tmp_path):
    """The current server on a copy of the jobs, with no workers yet."""
    data = shutil.copytree(RELEASE / "data", tmp_path / "data")
    settings = {"data_dir": data, "keys": [KEY, "another-key"], "workers": 0}
    with contextlib.closing(sqlite3.connect(data / "stemd.db")) as database:
        with database:  # as if the database had been away when this job's last costs came
            database.execute("DELETE FROM stemd_live_costs WHERE job_id = ?", [IDS["tracks"]])
        if request.param == "postgres":
            postgres = request.getfixturevalue("postgres")
            settings |= {"database": postgres.new_database(), "storage": data / "stemd-store"}
            copy_to_postgres(database, postgres, settings["database"])
    return serve(**settings)


def test_every_job_and_file_reads_as_it_did(upgraded):
    for path, then in RECORDED["replies"].items():
        now = reply_to(upgraded, path)
        for reply in (now, then):
            reply.get("json", {}).pop("detail", None)  # a refusal may be reworded
        assert without_additions(now, then) == then, path
    other = upgraded.get("/v1/jobs", headers={"Authorization": "Bearer another-key"})
    assert other.json()["jobs"] == []


def test_the_archive_holds_the_stored_files(upgraded):
    archive = zipfile.ZipFile(io.BytesIO(upgraded.get(f"/v1/jobs/{IDS['imm']}/archive").content))
    names = ["lead.wav", "accompaniment.wav", "melody.csv", "result.json"]
    assert {name: archive.read(name) for name in archive.namelist()} == {
        name: stored("imm", f"1/{name}") for name in names
    }


def test_the_queued_job_keeps_its_idempotency_key_and_runs(upgraded):
    audio = stored("queued", "in/1")
    repeated = upload_for_imm(upgraded, audio, "queued")
    assert repeated.json()["id"] == IDS["queued"]
    upgraded.stop()
    upgraded.start(workers=1)
    job = upgraded.finish(IDS["queued"])
    np.testing.assert_allclose(sum(upgraded.stems(job)), samples_of(audio), atol=1e-5)
    points = upgraded.get(job["result"]["melody"]["url"]).json()["melody"]
    assert np.median([abs(point["hz"]) for point in points]) == pytest.approx(220, rel=0.03)


def test_the_model_separates(tmp_path):
    gain = buzz_improvement(tmp_path, model="buzz", models_dir=RELEASE, method="wiener")
    assert gain > 9  # the release gave 10.1


@pytest.mark.release_only
def test_the_recipe_trains(tmp_path):
    write_solos(tmp_path)
    model = tmp_path / "again.safetensors"
    done = run("train", RELEASE / "recipe.json", "--data", tmp_path, "-o", model)
    assert done.returncode == 0, done.stderr
    assert buzz_improvement(tmp_path, model=model, method="wiener") > 6

"""Holds openapi.yaml to the option table, the routing table and real replies."""

import io
import re
import zipfile

import jsonschema
import numpy as np
import pytest
import yaml
from harness import ROOT, clip, to_wav
from rooms import talker

TEXT = (ROOT / "openapi.yaml").read_text()
DOCUMENT = yaml.safe_load(TEXT)
KEYWORDS = ("type", "enum", "minimum", "exclusiveMinimum", "maximum", "default")


def test_its_options_are_those_of_the_option_table(server):
    def rules(option):
        return {key: option[key] for key in KEYWORDS if option.get(key) is not None}

    described = DOCUMENT["components"]["schemas"]["Options"]["properties"]
    table = server.get("/v1/methods").json()["options"]
    assert {name: rules(option) for name, option in described.items()} == {
        option["name"]: rules(option) for option in table
    }


def test_its_paths_are_those_of_the_routing_table():
    routes = (ROOT / "api/routes.c").read_text()
    sidecars = re.findall(
        r'\.(?:name|file) = "(.*?)"', (ROOT / "server/jobs/outputs.c").read_text()
    )
    routed = {
        (method, pattern.replace("{sidecar}", sidecar))
        for method, pattern in re.findall(r'"(GET|POST|DELETE)", \.pattern = "(.*?)"', routes)
        for sidecar in sidecars
    }
    described = {
        (method.upper(), path)
        for path, item in DOCUMENT["paths"].items()
        for method in item.keys() - {"parameters"}
    }
    assert described == routed - {("GET", "/web/{name}")}


def test_every_error_code_is_documented_with_its_status():
    source = (ROOT / "server/support/failure.c").read_text()
    table = dict(re.findall(r'\.name = "(\w+)", \.http_status = (\d+)', source))
    declared = re.findall(r"^ +FAIL_(\w+),", (ROOT / "server/support/failure.h").read_text(), re.M)
    assert set(table) == {name.lower() for name in declared}
    del table["invalid_setting"]  # never sent
    page = (ROOT / "docs/api.md").read_text()
    for code, status in table.items():
        assert re.search(rf"^\| [\d, ]*{status}.*`{code}`", page, re.M), code


def assert_described(response, name):
    schemas = yaml.safe_load(TEXT)["components"]["schemas"]
    for schema in schemas.values():
        if "properties" in schema:
            schema["additionalProperties"] = False
    root = {"$ref": f"#/components/schemas/{name}", "components": {"schemas": schemas}}
    jsonschema.Draft202012Validator(root).validate(response.json())


def test_replies_have_exactly_the_described_fields(server):
    assert_described(accepted := server.upload(), "Job")
    job = server.finish(accepted.json()["id"])
    server.finish(server.submit(clip(channels=1)), "failed")
    for path, name in {
        job["links"]["self"]: "Job",
        job["links"]["costs"]: "CostLog",
        "/v1/jobs": "JobPage",
        "/v1/methods": "MethodList",
        "/v1/models": "ModelList",
        "/readyz": "Health",
        "/nothing": "Problem",
    }.items():
        assert_described(server.get(path), name)


def test_turns_are_served_as_json_and_as_rttm_and_go_into_the_archive(server):
    talk = talker(np.random.default_rng(0), 4)
    job = server.finish(server.submit(to_wav(np.r_[talk, 0 * talk, talk]), {"stems": "speech"}))
    assert_described(server.get(job["links"]["self"]), "Job")
    assert_described(as_json := server.get(job["result"]["turns"]["url"]), "Turns")
    rttm = server.get(job["result"]["turns"]["rttm_url"]).text
    rows = [line.split(" ") for line in rttm.splitlines()]
    turns = as_json.json()["turns"]
    assert [turn["speaker"] for turn in turns] == ["speech", "speech"]
    assert [(row[7], float(row[3])) for row in rows] == [(t["speaker"], t["start"]) for t in turns]
    archive = zipfile.ZipFile(io.BytesIO(server.get(job["links"]["archive"]).content))
    assert archive.read("turns.rttm").decode() == rttm


@pytest.mark.parametrize("file", ["openapi.yaml", "demo/duo.flac"])
def test_files_are_served_from_the_binary(server, file):
    response = server.get("/" + file.replace("demo/", "web/"))
    assert response.content == (ROOT / file).read_bytes()
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_the_list_of_models_follows_their_folder(serve, tmp_path):
    server = serve(models_dir=tmp_path)

    def names():
        return {model["name"] for model in server.get("/v1/models").json()["models"]}

    shipped = names()
    (tmp_path / "own.safetensors").write_bytes((ROOT / "models/music.safetensors").read_bytes())
    assert names() == shipped | {"own"}
    (tmp_path / "own.safetensors").write_bytes(b"damaged")
    assert names() == shipped

"""Uploads as real clients send them, and as they should not."""

import http.client
import json
import subprocess
from urllib.parse import unquote

import numpy as np
import pytest
from harness import QUICK, ROOT, clip, mixture, to_wav, until

NAME = 'Песня 絆 "live".wav'
QUERY = "?method=auxiva&iterations=2&window_ms=32"
ENCODED = "%D0%9F%D0%B5%D1%81%D0%BD%D1%8F%20%E7%B5%86%20%22live%22.wav"
FORMS = {
    "browser": ("boundary=B-1", 'name="file"; filename="Песня 絆 %22live%22.wav"', ""),
    "go": ("boundary=B-1", 'name="file"; filename="Песня 絆 \\"live\\".wav"', ""),
    "java": (
        "charset=UTF-8; Boundary=B-1; x=y",
        'filename="C:\\Music\\Песня 絆 \\"live\\".wav"; name="file"',
        "Content-Transfer-Encoding: binary\r\n",
    ),
    "dotnet": (
        'boundary="B-1"',
        f"name=file; filename=\"=?utf-8?B?0J/QtdGB?=\"; filename*=utf-8''{ENCODED}",
        "Content-Type: audio/wav\r\n",
    ),
}


def form(disposition='name="file"; filename="a.wav"', headers=""):
    head = f"--B-1\r\n{headers}content-disposition: form-data; {disposition}\r\n\r\n"
    fields = "".join(
        f"\r\n--B-1\r\nContent-Disposition: form-data; name={name}\r\n\r\n{value}"
        for name, value in QUICK.items()
    )
    return head.encode() + clip() + f"{fields}\r\n--B-1--\r\n".encode()


def post_form(server, body, parameters="boundary=B-1"):
    headers = {"Content-Type": f"multipart/form-data; {parameters}"}
    return server.post("/v1/jobs", data=body, headers=headers)


def assert_problem(response, status, code, words=""):
    assert response.headers["Content-Type"] == "application/problem+json"
    assert (response.status_code, response.json()["code"]) == (status, code), response.text
    assert words in response.json()["detail"]


def assert_whole(server, job_id):
    job = server.finish(job_id)
    np.testing.assert_allclose(sum(server.stems(job)), mixture(), atol=1e-5)
    assert job["options"] == QUICK
    return job


@pytest.mark.parametrize("client", FORMS)
def test_each_clients_form_gives_the_same_job_and_keeps_the_name(server, client):
    parameters, disposition, headers = FORMS[client]
    response = post_form(server, form(disposition, headers), parameters)
    assert response.status_code == 202, response.text
    job = assert_whole(server, response.json()["id"])
    assert response.headers["Location"] == job["links"]["self"]
    assert job["files"] == [NAME]
    offered = server.get(job["result"]["stems"][0]["url"]).headers["Content-Disposition"]
    assert unquote(offered.partition("UTF-8''")[2]) == 'Песня 絆 "live" - source1.wav'


def test_curl_with_expect_continue(server, tmp_path):
    (tmp_path / NAME).write_bytes(clip())
    command = ["curl", "-sv", "--noproxy", "*", "-H", "Expect: 100-continue", "-F", f"file=@{NAME}"]
    url = f"{server.url}/v1/jobs{QUERY}"
    done = subprocess.run([*command, url], capture_output=True, text=True, cwd=tmp_path)
    assert "100 Continue" in done.stderr
    assert assert_whole(server, json.loads(done.stdout)["id"])["files"] == [NAME]


def test_raw_and_chunked_bodies(server):
    audio = clip()
    for body in (audio, (audio[i : i + 1000] for i in range(0, len(audio), 1000))):
        response = server.post(f"/v1/jobs{QUERY}&filename={ENCODED}", data=body)
        assert assert_whole(server, response.json()["id"])["files"] == [NAME]


def test_one_file_per_microphone_gives_tracks_named_after_them(server):
    files = [("file", (f"{n}.wav", to_wav(c))) for n, c in zip("ab", mixture().T, strict=True)]
    untouched_inputs = [("file", ("", b"")), ("melody", ("", b""))]
    response = server.post("/v1/jobs", files=files + untouched_inputs, data={**QUICK, "beta": ""})
    stems = server.finish(response.json()["id"])["result"]["stems"]
    assert [stem["input"] for stem in stems] == ["a.wav", "b.wav"]
    assert '"b - source2.wav"' in server.get(stems[1]["url"]).headers["Content-Disposition"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"itertions": 3}, "did you mean 'iterations'"),
        ({"method": "auxva"}, "did you mean 'auxiva'"),
        ({"method": "auxiva", "bases": 2}, "bases"),
        ({"window_ms": "nan"}, "window_ms"),
        ({"seed": b"\xff"}, "not text"),
        ({"seed": "1\0"}, "not text"),
        ({"stems": "x" * 5000}, "too long"),
        ([("seed", 1), ("seed", 2)], "twice"),
    ],
)
def test_a_bad_option_is_named(server, options, words):
    assert_problem(server.upload(options=options), 400, "invalid_option", words)


def test_sending_every_default_is_harmless(server):
    table = server.get("/v1/methods").json()["options"]
    defaults = {option["name"]: option["default"] for option in table}
    server.finish(server.submit(options=defaults | QUICK))


def test_a_bad_query_option_is_named(server):
    assert_problem(server.upload(path="/v1/jobs?bta=1"), 400, "invalid_option", "'beta'")


def test_a_model_cannot_be_a_path(server):
    response = server.upload(options={"model": ROOT / "models/music.safetensors"})
    assert_problem(response, 400, "invalid_option", "there is no model")


def test_bad_bodies_are_named_and_leave_nothing(serve):
    server = serve()
    assert_problem(
        server.upload(b"words " * 100, name="notes.wav"), 422, "invalid_input", "notes.wav"
    )
    empty = server.post("/v1/jobs", files={"file": ("e.wav", b"")}, data=QUICK)
    assert_problem(empty, 422, "invalid_input", "empty")
    assert_problem(server.post("/v1/jobs"), 400, "missing_file")
    only_a_name = server.post("/v1/jobs", files={"file": (None, "song.wav")}, data=QUICK)
    assert_problem(only_a_name, 422, "invalid_input", "file=@")
    misnamed = server.post("/v1/jobs", files={"audio": ("a.wav", clip())})
    assert_problem(misnamed, 400, "invalid_option", "'file'")
    too_many = server.post("/v1/jobs", files=[("file", ("a.wav", b"x"))] * 33)
    assert_problem(too_many, 400, "invalid_option", "at most 32")
    assert_problem(post_form(server, form()[:-20]), 400, "malformed_request", "cut short")
    assert_problem(post_form(server, form(), "charset=x"), 400, "malformed_request", "boundary")
    assert_problem(post_form(server, form(), "boundary=C"), 400, "malformed_request", "boundary")
    with server.connect() as leaver:
        leaver.sendall(
            b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nRIFF"
        )
        until(server.files)
    until(lambda: not server.files())
    assert server.get("/v1/jobs").json()["jobs"] == []


def answer_to(server, head):
    with server.connect() as connection:
        connection.sendall(f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode())
        response = http.client.HTTPResponse(connection)
        response.begin()
        return response.status


def test_limits_are_enforced_early_and_the_client_hears_why(serve):
    server = serve(max_upload_mb=0.2, max_seconds=1, max_channels=2)
    large = bytes(3_000_000)
    assert_problem(server.post("/v1/jobs", data=large), 413, "limit_exceeded", "0.2 MB")
    assert_problem(server.post("/v1/jobs", data=iter([large])), 413, "limit_exceeded")
    assert answer_to(server, "Content-Length: 300000\r\nExpect: 100-continue") == 413
    assert answer_to(server, "Content-Length: 99000000000") == 413
    assert answer_to(server, "Content-Length: 5\r\nTransfer-Encoding: chunked") == 400
    assert_problem(server.upload(clip(2)), 413, "limit_exceeded")
    assert_problem(server.upload(clip(channels=3)), 413, "limit_exceeded")
    assert server.files() == []


def test_default_limits_are_above_what_users_bring(server):
    limits = server.get("/v1/methods").json()["limits"]
    assert limits["upload_bytes"] > 16 * 2**30
    assert limits["seconds"] > 6 * 3600

"""`make install`, the Debian package and the image. `make test-packages` runs the slow ones."""

import gzip
import json
import os
import shutil
import subprocess
import sys

import pytest
from harness import QUICK, ROOT, Client, clip, free_port, until

pytestmark = pytest.mark.release_only

PROGRAM = """
#include <stemd.h>
int main(void) {
    stemd_options options = {0};
    stemd_runtime runtime = {0};
    stemd_reader reader;
    stemd_writer writer;
    stemd_result *result;
    stemd_error error;
    return stemd_options_set(&options, "method", "auxiva", &error) ||
           stemd_reader_open(&(stemd_input){"mix.wav"}, 1, 0, &reader, &error) ||
           stemd_writer_open(".", &options, &writer, &error) ||
           stemd_separate(&reader, &writer, &options, &runtime, &result, &error);
}
"""


def call(*command, **options):
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    return subprocess.check_output(command, env=env, text=True, **options)


def assert_separates(program, folder, *options):
    (folder / "mix.wav").write_bytes(clip(2))
    call(program, "separate", "mix.wav", "-o", "out", *options, cwd=folder)
    assert len(json.loads((folder / "out/result.json").read_text())["stems"]) >= 2


def test_the_package_holds_a_working_program_library_and_manual(tmp_path):
    call("make", "-s", "deb", cwd=ROOT)
    package = max(ROOT.glob("build/stemd_*.deb"), key=os.path.getmtime)
    call("dpkg-deb", "-x", package, tmp_path)
    assert "libmicrohttpd" in call("dpkg-deb", "-f", package, "Depends")
    assert_separates(tmp_path / "usr/bin/stemd", tmp_path, "--method=auxiva")
    manual = gzip.decompress((tmp_path / "usr/share/man/man1/stemd.1.gz").read_bytes())
    assert rb"window\-ms" in manual
    assert (tmp_path / "lib/systemd/system/stemd.service").exists()
    (tmp_path / "user.c").write_text(PROGRAM)
    where = ["--with-path=usr/lib/pkgconfig", "--define-prefix"]
    flags = call("pkg-config", *where, "--cflags", "--libs", "stemd", cwd=tmp_path).split()
    installed = ["env", f"LD_LIBRARY_PATH={tmp_path}/usr/lib"]
    call("cc", "-std=c11", "user.c", *flags, cwd=tmp_path)
    call(*installed, "./a.out", cwd=tmp_path)
    assert (tmp_path / "source1.wav").exists()

    examples = tmp_path / "usr/share/doc/stemd/examples"
    call("cc", examples / "in_memory.c", *flags, cwd=tmp_path)
    _, speech, _, background = call(*installed, "./a.out", cwd=tmp_path).split()
    assert float(speech) < 8 and 60 < float(background) < 81  # of 80 in all
    lines = call(*installed, sys.executable, examples / "in_memory.py", ROOT / "demo/duo.flac")
    assert [line.split()[:2] for line in lines.splitlines()] == [
        ["vocals", "(240000,"],
        ["drums", "(240000,"],
    ]


@pytest.fixture(scope="module")
def from_clone(tmp_path_factory):
    """The last commit, installed under prefix/ and packaged as stemd.deb, its checkout gone."""
    folder = tmp_path_factory.mktemp("clone")
    call("git", "clone", "-q", ROOT.as_uri(), checkout := folder / "checkout")
    call("make", "-s", "install", f"PREFIX={folder}/prefix", cwd=checkout)
    call("make", "-s", "deb", cwd=checkout)
    next(checkout.glob("build/*.deb")).rename(folder / "stemd.deb")
    shutil.rmtree(checkout)
    return folder


@pytest.fixture(scope="module")
def buildah():
    """A buildah command whose storage, kept in build/images, holds a bare Debian named `base`."""
    folder = ROOT / "build/images"
    command = ["env", "BUILDAH_ISOLATION=chroot", "buildah", f"--root={folder}/root"]
    command += [f"--runroot={folder}/run", f"--storage-driver={os.getenv('STORAGE_DRIVER', 'vfs')}"]
    if "localhost/base" not in call(*command, "images"):
        slim = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale")]
        sources = "/etc/apt/sources.list.d/debian.sources"
        if not (base := folder / "base.tar").exists():
            call("mmdebstrap", "-q", "--variant=apt", *slim, "bookworm", base, sources)
        empty = call(*command, "from", "scratch").strip()
        call(*command, "add", "-q", empty, base, "/")
        call(*command, "commit", "-q", "--rm", empty, "localhost/base")
    yield command
    call(*command, "rm", "--all")


@pytest.mark.slow
def test_installed_from_a_clone(from_clone):
    assert_separates(from_clone / "prefix/bin/stemd", from_clone)


@pytest.mark.slow
def test_installed_from_the_package_on_a_bare_system(from_clone, buildah):
    (from_clone / "mix.wav").write_bytes(clip(2))
    system = call(*buildah, "from", "--pull-never", "localhost/base").strip()
    script = (
        "apt-get update && apt-get install -y --no-install-recommends /host/stemd.deb &&"
        " stemd separate /host/mix.wav -o /host/from-deb --format mp3 && dpkg --purge stemd"
    )
    call(*buildah, "run", "-v", f"{from_clone}:/host", system, "sh", "-c", script)
    assert len(list(from_clone.glob("from-deb/*.mp3"))) >= 2


@pytest.mark.slow
def test_the_image(buildah, tmp_path):
    build = ["bud", "--layers", "--pull-never", "--format=docker"]
    build += ["--build-arg=BASE=localhost/base"]
    call(*buildah, *build, "-f", "docker/Dockerfile", "-t", "localhost/stemd", ".", cwd=ROOT)
    print(call(*buildah, "images"))
    config = json.loads(call(*buildah, "inspect", "localhost/stemd"))["Docker"]["config"]
    container = call(*buildah, "from", "--pull-never", "localhost/stemd").strip()
    address = f"127.0.0.1:{free_port()}"
    inside = [*buildah, "run", f"--env=STEMD_LISTEN={address}", "--env=STEMD_API_KEYS=k", container]
    assert call(*inside, "id", "-u").strip() != "0"
    client = Client(f"http://{address}", "k")
    with subprocess.Popen([*inside, *config["Entrypoint"], *config["Cmd"]]) as server:
        try:
            health_check = [*inside, "sh", "-c", config["Healthcheck"]["Test"][1]]
            until(lambda: subprocess.run(health_check).returncode == 0)
            client.finish(client.submit(clip(2), {}))
            assert_its_own_ffmpeg_reads_and_writes(client, tmp_path)
        finally:
            server.terminate()


def assert_its_own_ffmpeg_reads_and_writes(client, folder):
    (folder / "mix.wav").write_bytes(clip(2, rate=48000))
    picture = ["-f", "lavfi", "-i", "color=size=32x32:duration=2"]
    for name in ("a.mp3", "a.m4a", "a.wma", "v.mp4", "v.webm", "v.mkv", "v.mpg", "v.ts", "v.avi"):
        video = picture if name[0] == "v" else []
        call("ffmpeg", "-v", "error", *video, "-i", "mix.wav", name, cwd=folder)
        job = client.finish(client.submit((folder / name).read_bytes()))
        assert job["result"]["input"]["seconds"] == pytest.approx(2, abs=0.1), name
    for name in ("flac", "mp3", "opus"):
        assert client.stems(client.finish(client.submit(options={**QUICK, "format": name})))

import contextlib
import secrets
import shutil

import pytest
from dependencies import Postgres, SeaweedFS, SmallDisk
from fake_s3 import FakeS3
from harness import TRIAL, Server


@pytest.fixture
def serve(tmp_path_factory):
    """Starts servers with the settings given, and stops them after the test."""
    with contextlib.ExitStack() as cleanup:

        def start(**settings):
            started = Server(tmp_path_factory.mktemp("server"), **settings)
            cleanup.callback(started.stop)
            return started

        yield start


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with default settings, for tests that leave no job running."""
    started = Server(tmp_path_factory.mktemp("server"))
    yield started
    started.stop()


@pytest.fixture(scope="session")
def postgres():
    with contextlib.closing(Postgres()) as started:
        yield started


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    """SeaweedFS if `weed` is on the PATH, as it is for `make test-cluster`."""
    started = SeaweedFS(tmp_path_factory.mktemp("s3")) if shutil.which("weed") else FakeS3()
    with contextlib.closing(started):
        yield started


@pytest.fixture
def own_bucket():
    """For a test that makes the store misbehave."""
    with contextlib.closing(FakeS3()) as started:
        yield started


@pytest.fixture
def disk(request, tmp_path_factory):
    """Of 64 MB, unless the test's parameter says otherwise."""
    if not SmallDisk.is_possible():
        pytest.skip("cannot mount a small file system here")
    with contextlib.closing(
        SmallDisk(tmp_path_factory.mktemp("disk"), getattr(request, "param", 64))
    ) as mounted:
        yield mounted


class Standalone:
    """SQLite and the data folder."""

    def __init__(self, serve):
        self.serve = serve

    def files(self, server):
        return server.files()


class Cluster:
    """Servers that share a new PostgreSQL database and a new part of the bucket."""

    def __init__(self, serve, postgres, bucket):
        self.start, self.bucket = serve, bucket
        self.prefix = secrets.token_hex(4)
        self.settings = {
            "database": postgres.new_database(),
            "storage": f"s3://stems/{self.prefix}",
            "env": bucket.env,
        }

    def serve(self, **settings):
        return self.start(**self.settings | settings)

    def files(self, server):
        stored = [key.rpartition("/")[2] for key in self.bucket.keys(self.prefix)]
        return sorted(server.files() + [name for name in stored if name != TRIAL])


@pytest.fixture
def cluster(serve, postgres, bucket):
    return Cluster(serve, postgres, bucket)


@pytest.fixture(params=["standalone", "cluster"])
def backend(request, serve):
    return request.getfixturevalue("cluster") if request.param == "cluster" else Standalone(serve)

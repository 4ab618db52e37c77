import contextlib

import pytest
from harness import Server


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

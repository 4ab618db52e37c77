"""Includes point one way, as docs/architecture.md says."""

import re

import pytest
from harness import ROOT

# Each folder may include itself and those before it.
CORE = "base kernels dsp audio timeline demucs nn source spatial imm scene plan stages engine"
CORE += " train eval"
PROGRAM = "server/support server/sql server/store server/jobs api server/commands"
LAYERS = [f"core/{name}" for name in CORE.split()] + PROGRAM.split()


def folder_of(path):
    return path.rpartition("/")[0]


@pytest.mark.release_only
def test_includes_point_down_and_the_program_sees_only_the_public_header():
    folders = {str(path.parent.relative_to(ROOT)) for path in ROOT.glob("core/*/*.c")}
    folders |= {str(path.parent.relative_to(ROOT)) for path in ROOT.glob("server/*/*.c")}
    assert folders | {"api"} == set(LAYERS)
    for rank, layer in enumerate(LAYERS):
        is_core = layer.startswith("core/")
        allowed = {below for below in LAYERS[: rank + 1] if below.startswith("core/") == is_core}
        for path in (ROOT / layer).glob("*.[ch]"):
            for header in re.findall(r'#include "(.+)"', path.read_text()):
                shared = header in ("stemd.h", "scripts/embedded.h")
                shared |= header == "server/settings.h" and not is_core
                assert shared or folder_of(header) in allowed, f"{path} includes {header}"

"""The pinned versions can be installed on each Python that the README promises."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from uv import find_uv_bin

from omnispool.models.tested_versions import TESTED
from omnispool_cli.engine_install import engine_requirements, pins_for
from tests.support.cluster import ROOT

OLDEST, NEWEST = re.search(
    r"Python (3\.\d+) to (3\.\d+)", (ROOT / "README.md").read_text()
).groups()


@pytest.mark.lengthy
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)])
def test_the_pins_resolve(tmp_path, device):
    files = {
        "wanted.txt": engine_requirements(device),
        "pins.txt": pins_for(device),
        "override.txt": [f"torch=={TESTED['torch']}"],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    command = [find_uv_bin(), "pip", "compile", "--quiet", "--extra", "dev", "-c", "pins.txt"]
    command += ["wanted.txt", ROOT / "pyproject.toml"]
    command += ["--override", "override.txt"] if device == "cpu" else []
    mirror = {"UV_DEFAULT_INDEX": index} if (index := os.environ.get("PIP_INDEX_URL")) else {}

    def errors_on(python):
        outcome = subprocess.run(
            [*command, "--python-version", python],
            cwd=tmp_path,
            env=mirror | os.environ,
            capture_output=True,
            text=True,
        )
        return outcome.stderr if outcome.returncode else None

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(errors_on, [f"{OLDEST}.0", NEWEST])) == [None, None]

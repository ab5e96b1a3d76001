"""The distribution `omnispool-client`, built and installed into an environment of its own."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.cluster import ROOT
from tests.support.media import tone, wav

pytestmark = pytest.mark.lengthy

PROGRAM = """
import asyncio, importlib.util, sys
from omnispool import AsyncClient, Client

async def status_of(job):
    async with AsyncClient() as client:
        return (await client.cancel(job.id)).status

job = Client().submit(sys.stdin.buffer.read(), model="unhosted", language="en")
print(job.inputs[0].label, asyncio.run(status_of(job)), importlib.util.find_spec("sqlalchemy"))
"""


def uv(*arguments):
    index = os.environ.get("PIP_INDEX_URL")
    mirror = {"UV_DEFAULT_INDEX": index} if index else {}
    subprocess.run([find_uv_bin(), "--quiet", *arguments], env=mirror | os.environ, check=True)


def run(python, code, stdin=b""):
    """Isolated mode keeps PYTHONPATH and the working directory from supplying any module."""
    return subprocess.check_output([python, "-I", "-c", code], input=stdin).decode().strip()


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    python = tmp_path_factory.mktemp("venv") / "bin/python"
    uv("venv", "--python", sys.executable, python.parents[1])
    pins = ROOT / "cli/omnispool_cli/constraints.txt"
    uv("pip", "install", "--python", python, "--constraint", pins, ROOT / "client")
    return python


def test_it_calls_the_api_without_the_servers_libraries(python, cluster):
    assert run(python, PROGRAM, wav(tone(1))) == "upload cancelled None"


def test_beside_it_the_main_distribution_is_used_and_can_be_removed_again(python):
    def has_the_server():
        return Path(run(python, "import omnispool; print(*omnispool.__path__)"), "store").is_dir()

    uv("pip", "install", "--python", python, "--no-deps", ROOT)
    assert has_the_server()
    uv("pip", "uninstall", "--python", python, "omnispool")
    assert not has_the_server()
    assert run(python, "from omnispool import Client; print(Client.__name__)") == "Client"


def test_it_asks_for_the_same_versions_as_the_main_distribution():
    client, main = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]
        for folder in (ROOT / "client", ROOT)
    )
    assert set(client) <= set(main)

"""Other releases of omnispool as source trees, whose programs run with today's libraries."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.cluster import ROOT
from tests.support.docs import examples

FIRST_RELEASE, SECOND_RELEASE = "e697253", "4d5b23c"
_SOURCE_FOLDERS = ("core", "api", "worker", "scheduler", "cli", "migrations")


@dataclass
class Release:
    root: Path

    @property
    def environment(self):
        folders = [*(self.root / name for name in _SOURCE_FOLDERS), self.root]
        return {
            "PYTHONPATH": os.pathsep.join(map(str, folders)),
            "PYTHONSAFEPATH": "1",  # keeps today's tree, the working directory, from being imported
            "OMNISPOOL_CATALOGUE": str(self.root / "tests/support/catalogue.toml"),
        }

    def runs(self, component):
        """Makes a component of a cluster run this release's code."""
        component.environment |= self.environment
        return component

    def python(self, *arguments, **options):
        """Returns what the program printed."""
        outcome = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=os.environ | self.environment,
            capture_output=True,
            text=True,
            **options,
        )
        assert outcome.returncode == 0, outcome.stderr
        return outcome.stdout


def check_out(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy lacks the commit {commit}. Run: git fetch --unshallow")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return Release(folder)


def documented_changes():
    """Returns each example of docs/development.md as the before and after text for each file."""
    diffs = examples("development.md", "diff")
    return [[_parse_hunk(hunk) for hunk in diff.split("+++ ")[1:]] for diff in diffs]


def _parse_hunk(hunk):
    path, *lines = hunk.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if not line.startswith("+"))
    after = "".join(line[1:] or "\n" for line in lines)
    return path.strip(), before, after


def build_next_release(folder):
    """Copies today's code, and adds the option and the format that the manual shows how to add."""
    for name in (*_SOURCE_FOLDERS, "tests"):
        shutil.copytree(ROOT / name, folder / name)
    for example in documented_changes():
        for path, before, after in example:
            source = (folder / path).read_text()
            assert source.count(before) == 1, f"The manual's example no longer fits {path}."
            (folder / path).write_text(source.replace(before, after))
    return Release(folder)

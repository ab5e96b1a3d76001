"""Prometheus, Compose, Kustomize and nginx, from conda-forge."""

import json
import os
import subprocess
from functools import cache

import pytest
import yaml

from omnispool_cli.programs import install_programs
from tests.support.cluster import ROOT

OPS = ROOT / "ops"


@cache
def tool(name):
    prefix = install_programs("test-tools", ["prometheus", "docker-compose", "kustomize", "nginx"])
    return prefix / ("sbin" if name == "nginx" else "bin") / name


def missing(advice):
    """For a program that conda-forge lacks. CI installs it, so there it must not be skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)


def new_env_file():
    lines = subprocess.check_output([OPS / "make-env.sh"], text=True).split()
    return dict(line.split("=") for line in lines)


def compose_config(variables, folder=None):
    """Of a copy in this folder with its .env, or of the project's own file without one."""
    no_file = [] if folder else ["--env-file", os.devnull]
    command = [tool("docker-compose"), *no_file, "config", "--format", "json"]
    outcome = subprocess.run(
        command, cwd=folder or ROOT, env=variables, capture_output=True, text=True
    )
    if outcome.returncode:
        raise ValueError(outcome.stderr)
    return json.loads(outcome.stdout)["services"]


def alert_rules():
    return yaml.safe_load((OPS / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]

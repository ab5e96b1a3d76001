import shutil
import subprocess

import pytest
import yaml

from omnispool.models.tested_versions import TESTED
from omnispool.settings import Settings
from tests.support.cluster import ROOT
from tests.support.tools import OPS, alert_rules, compose_config, missing, new_env_file

ALWAYS = {"postgres", "redis", "s3", "migrate", "api", "scheduler"}


@pytest.mark.parametrize(
    ("profile", "added"),
    [
        ("", set()),
        ("gpu", {"worker"}),
        ("cpu", {"worker-cpu"}),
        ("monitoring", {"prometheus", "grafana"}),
    ],
)
def test_compose_accepts_each_profile(profile, added):
    services = compose_config(new_env_file() | {"COMPOSE_PROFILES": profile})
    assert set(services) == ALWAYS | added
    for name, service in services.items():
        assert "build" in service or service["image"].rpartition(":")[2].lstrip("v")[0].isdigit()
        assert "healthcheck" in service or name == "migrate"
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        ours = [
            variable
            for variable in service.get("environment", {})
            if variable.startswith("OMNISPOOL_")
        ]
        assert all(variable[10:].lower() in Settings.model_fields for variable in ours)


@pytest.mark.parametrize(
    "secret", [name for name in new_env_file() if name not in ("MODEL", "COMPOSE_PROFILES")]
)
def test_no_secret_has_a_default(secret):
    with pytest.raises(ValueError, match=secret):
        compose_config(new_env_file() | {secret: "", "COMPOSE_PROFILES": "monitoring"})


def test_the_worker_image_is_built_on_the_tested_vllm():
    assert f"FROM vllm/vllm-openai:v{TESTED['vllm']} " in (ROOT / "worker/Dockerfile").read_text()


def test_each_alert_fires_and_has_a_runbook_entry():
    promtool = shutil.which("promtool") or missing("Install promtool, which comes with Prometheus.")
    tests = OPS / "prometheus/alerts_test.yml"
    outcome = subprocess.run([promtool, "test", "rules", tests], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    cases = [
        case
        for test in yaml.safe_load(tests.read_text())["tests"]
        for case in test["alert_rule_test"]
    ]
    names = {rule["alert"] for rule in alert_rules()}
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == names
    assert all(f"## {name}\n" in (ROOT / "docs/runbook.md").read_text() for name in names)


def test_kubernetes_gives_a_worker_time_to_drain_and_scales_that_same_worker():
    files = {
        path.stem: next(yaml.safe_load_all(path.read_text()))
        for path in (OPS / "kubernetes").iterdir()
    }
    settings = dict(
        line.split("=") for line in files["kustomization"]["configMapGenerator"][0]["literals"]
    )
    pod, scaling = files["worker"]["spec"]["template"]["spec"], files["scaling"]["spec"]
    assert pod["terminationGracePeriodSeconds"] > int(settings["OMNISPOOL_DRAIN_SECONDS"]) + 10
    assert (scaling["scaleTargetRef"]["name"], scaling["minReplicaCount"]) == (
        files["worker"]["metadata"]["name"],
        0,
    )
    assert (
        f'model="{pod["containers"][0]["args"][-1]}"' in scaling["triggers"][0]["metadata"]["query"]
    )

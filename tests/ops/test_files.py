import shutil
import subprocess
from contextlib import suppress

import httpx
import pytest
import yaml

from omnispool.errors import Outage
from omnispool.models.catalogue import load_catalogue
from omnispool.models.tested_versions import TESTED
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.store.statistics import backlogs
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.folder import free_port
from tests.support.cluster import ROOT, eventually
from tests.support.databases import add_main_steps, insert_jobs
from tests.support.production import Nginx, server_program
from tests.support.tools import OPS, alert_rules, compose_config, missing, new_env_file, tool

ALWAYS = {"postgres", "redis", "seaweedfs", "s3", "migrate", "api", "scheduler"}
NOT_SECRET = ("MODEL", "SECOND_MODEL", "COMPOSE_PROFILES", "OMP_WAIT_POLICY")


@pytest.mark.parametrize(
    ("profile", "added"),
    [
        ("", set()),
        ("gpu", {"worker"}),
        ("cpu", {"worker-cpu", "second-worker"}),
        ("gpu,second", {"worker", "second-worker"}),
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


@pytest.mark.parametrize("second", ["whisper-base", ""])
def test_compose_deploys_the_models_that_have_workers_in_their_order(second):
    chosen = {"COMPOSE_PROFILES": "cpu", "MODEL": "parakeet-v3", "SECOND_MODEL": second}
    services = compose_config(new_env_file() | chosen)
    hosted = [
        service["command"][-1]
        for service in (services["worker-cpu"], services["second-worker"])
        if service.get("deploy", {}).get("replicas", 1) == 1
    ]
    assert hosted == ["parakeet-v3", second][: 2 if second else 1]
    assert services["api"]["environment"]["OMNISPOOL_MODELS"] == ",".join(hosted)


@pytest.mark.parametrize("secret", [name for name in new_env_file() if name not in NOT_SECRET])
def test_no_secret_has_a_default(secret):
    with pytest.raises(ValueError, match=secret):
        compose_config(new_env_file() | {secret: "", "COMPOSE_PROFILES": "monitoring"})


def test_every_part_gets_the_settings_of_the_env_file_and_the_model_file(tmp_path):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    shutil.copytree(OPS, tmp_path / "ops")
    own = {"OMNISPOOL_MAX_ATTEMPTS": "9", "OMNISPOOL_ALLOWED_SOURCES": "s3://calls"}
    written = new_env_file() | own | {"OMNISPOOL_CATALOGUE": "./mine.toml"}
    (tmp_path / ".env").write_text("".join(f"{name}={written[name]}\n" for name in written))
    shell = {"COMPOSE_PROFILES": "gpu", "OMNISPOOL_DATABASE_URL": "of a local stack"}
    services = compose_config(shell, tmp_path)
    for name in ("migrate", "api", "scheduler", "worker"):
        environment = services[name]["environment"]
        assert own.items() <= environment.items()
        assert f"{written['POSTGRES_PASSWORD']}@postgres" in environment["OMNISPOOL_DATABASE_URL"]
        assert not environment["GRAFANA_PASSWORD"]
        sources = {volume["target"]: volume["source"] for volume in services[name]["volumes"]}
        assert sources[environment["OMNISPOOL_CATALOGUE"]] == str(tmp_path / "mine.toml")


def test_every_part_that_prometheus_scrapes_asks_for_the_token_that_it_sends():
    secrets = new_env_file()
    services = compose_config(secrets | {"COMPOSE_PROFILES": "gpu,monitoring"})
    (secret,) = services["prometheus"]["secrets"]
    for job in yaml.safe_load((OPS / "prometheus/prometheus.yml").read_text())["scrape_configs"]:
        part = services[job["job_name"].removeprefix("omnispool-")]
        assert part["environment"]["OMNISPOOL_METRICS_TOKEN"] == secrets["METRICS_TOKEN"]
        assert job["authorization"]["credentials_file"] == f"/run/secrets/{secret['source']}"


@pytest.mark.lengthy
@pytest.mark.slow
def test_composes_store_has_no_network_and_serves_s3_through_its_socket(cluster, folder):
    store = compose_config(secrets := new_env_file())["seaweedfs"]
    assert store["network_mode"] == "none"
    flags = [flag.replace("/data", str(folder)) for flag in store["command"]]
    for server in ("master", "volume", "filer", "s3"):
        flags += [f"-{server}.port={free_port()}", f"-{server}.port.grpc={free_port()}"]
    weed = Component("SeaweedFS", [server_program("weed"), *flags], folder / "log")
    weed.environment, port = store["environment"], Nginx(folder)
    text = (OPS / "nginx/s3-port.conf").read_text().replace("/data", str(folder))
    access = {
        "endpoint_url": port.write_whole(text.replace("8333", f"127.0.0.1:{port.port}")).url,
        "access_key_id": secrets["S3_ACCESS_KEY"],
        "secret_access_key": secrets["S3_SECRET_KEY"],
    }
    objects = ObjectStore(cluster.settings_with(buckets={"*": access}))

    def works():
        with suppress(Outage):
            objects.create_bucket("omnispool")
            return objects.check_round_trip() is None

    with cluster.running(weed, port):
        eventually(works)
        assert httpx.get(f"{port.url}/omnispool").status_code == 403


def test_the_gpu_image_has_our_pins_and_keeps_what_it_compiles_on_the_volume():
    gpu = (ROOT / "worker/Dockerfile").read_text().partition(" AS gpu")[2]
    assert "--constraint /source/cli/omnispool_cli/constraints.txt" in gpu
    assert "VLLM_CACHE_ROOT=/models/" in gpu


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
    assert all(f"## {name}\n" in (ROOT / "docs/monitoring.md").read_text() for name in names)


@pytest.fixture
def files():
    paths = [*(OPS / "kubernetes/worker").glob("*.yaml"), *(OPS / "kubernetes").glob("*.yaml")]
    return {path.stem: next(yaml.safe_load_all(path.read_text())) for path in paths}


@pytest.mark.parametrize("part", ["api", "scheduler", "worker"])
def test_kubernetes_gives_each_part_the_model_file_and_time_to_drain(files, part):
    maps = {each["name"]: each for each in files["kustomization"]["configMapGenerator"]}
    settings = dict(line.split("=") for line in maps["settings"]["literals"])
    pod = files[part]["spec"]["template"]["spec"]
    mounts = {mount["name"]: mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]}
    (volume,) = (volume for volume in pod["volumes"] if "configMap" in volume)
    (name,) = maps[volume["configMap"]["name"]]["files"]
    assert settings["OMNISPOOL_CATALOGUE"] == f"{mounts[volume['name']]}/{name}"
    assert "whisper-large-v3" in load_catalogue(OPS / "kubernetes" / name)
    if part != "scheduler":
        assert pod["terminationGracePeriodSeconds"] > int(settings["OMNISPOOL_DRAIN_SECONDS"]) + 10


def test_kubernetes_needs_no_spare_gpu_and_scales_that_same_worker(files):
    pod, scaling = files["worker"]["spec"]["template"]["spec"], files["scaling"]["spec"]
    assert files["worker"]["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0
    assert (scaling["scaleTargetRef"]["name"], scaling["minReplicaCount"]) == (
        files["worker"]["metadata"]["name"],
        0,
    )
    assert (
        f'model="{pod["containers"][0]["args"][-1]}"' in scaling["triggers"][0]["metadata"]["query"]
    )


@pytest.mark.parametrize(
    ("device", "image", "limits"),
    [("gpu", "omnispool-worker", {"nvidia.com/gpu": 1}), ("cpu", "omnispool-worker-cpu", None)],
)
def test_kubernetes_runs_parakeet_beside_whisper(tmp_path, device, image, limits):
    folder = shutil.copytree(OPS / "kubernetes", tmp_path / "kubernetes")
    top = folder / "kustomization.yaml"
    top.write_text(top.read_text().replace(f"# - parakeet-{device}", f"- parakeet-{device}"))
    built = yaml.safe_load_all(subprocess.check_output([tool("kustomize"), "build", folder]))
    specs = {(each["kind"], each["metadata"]["name"]): each.get("spec") for each in built}
    worker, scaling = (specs[kind, "worker-parakeet-v3"] for kind in ("Deployment", "ScaledObject"))
    assert "whisper" not in str([worker, scaling])
    assert "parakeet" not in str(specs["Deployment", "worker-whisper-large-v3"])
    assert worker["selector"]["matchLabels"] == worker["template"]["metadata"]["labels"]
    (container,) = worker["template"]["spec"]["containers"]
    assert container["args"] == ["worker", "--model", "parakeet-v3"]
    assert container["image"].startswith(f"registry.example.com/{image}:")
    assert container["resources"].get("limits") == limits
    assert ("ConfigMap", container["envFrom"][0]["configMapRef"]["name"]) in specs


@pytest.mark.parametrize(("seconds", "is_long"), [(3600, True), (None, False)])
def test_long_recordings_ask_for_every_gpu_and_as_many_clips_for_one(
    files, empty, seconds, is_long
):
    running = {"status": "'running'"}
    insert_jobs(empty, 390)
    add_main_steps(empty)
    insert_jobs(empty, 10, id="'read_' || n", expected_seconds=str(seconds or "NULL"), **running)
    scaling = files["scaling"]["spec"]
    trigger = scaling["triggers"][0]["metadata"]
    assert "omnispool_backlog_media_seconds" in trigger["query"]
    workers = backlogs(empty)["m"].pace.media_seconds_left / int(trigger["threshold"])
    assert workers >= scaling["maxReplicaCount"] if is_long else 0 < workers <= 1

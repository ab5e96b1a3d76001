"""The components as docker-compose.yml starts them, as plain processes under Prometheus."""

import json
import re
import subprocess
from contextlib import suppress

import httpx
import pytest
import yaml

from omnispool import Client
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.folder import free_port
from omnispool_cli.stack.service_components import OMNISPOOL
from tests.support.cluster import eventually, start_cluster
from tests.support.media import SAMPLE
from tests.support.tools import OPS, alert_rules, compose_config, new_env_file, tool

pytestmark = [pytest.mark.engine, pytest.mark.slow]

SHARED_CORES = {"OMP_WAIT_POLICY": "PASSIVE"}


def answers(url):
    with suppress(httpx.HTTPError):
        return httpx.get(url).is_success
    return False


class Deployment:
    """Only addresses are changed: the file's host names and ports become ones on loopback."""

    def __init__(self, cluster):
        self.cluster, state = cluster, cluster.folder.load()
        self.secrets = new_env_file() | {
            "POSTGRES_PASSWORD": state.postgres_password,
            "REDIS_PASSWORD": state.redis_password,
            "S3_ACCESS_KEY": state.s3_access_key,
            "S3_SECRET_KEY": state.s3_secret_key,
            "COMPOSE_PROFILES": "cpu",
            "MODEL": "whisper-tiny",
            "SECOND_MODEL": "",
        }
        self.services = compose_config(self.secrets)
        self.hosts = {
            name: f"127.0.0.1:{state.ports[name]}" for name in ("postgres", "redis", "s3")
        }
        self.targets = {"api": [], "scheduler": [], "worker": []}

    def launch(self, name, port=0):
        """A command that starts from an environment without the test's own settings."""
        service = self.services[name]

        def local(text):
            text = re.sub(r"\b(postgres|redis|s3):\d+", lambda found: self.hosts[found[1]], text)
            text = text.replace("/etc/omnispool", str(OPS / "kubernetes"))
            return re.sub(r"\b(8000|9400)\b", str(port), text).replace("0.0.0.0", "127.0.0.1")

        unset = [
            word for variable in self.cluster.folder.environment() for word in ("-u", variable)
        ]
        settings = [
            f"{key}={local(value)}"
            for key, value in service["environment"].items()
            if port or "PORT" not in key
        ]
        check = local(service.get("healthcheck", {"test": [""]})["test"][-1])
        return ["env", *unset, *settings, *OMNISPOOL], list(map(local, service["command"])), check

    def component(self, name):
        program, arguments, check = self.launch(name, port := free_port())
        self.targets[name.removesuffix("-cpu")].append(f"127.0.0.1:{port}")
        url = re.search(r"'(http.*)'", check)[1]
        return Component(
            name,
            program + arguments,
            self.cluster.folder.logs / f"{name}-{port}.log",
            lambda: answers(url),
        )

    def prometheus(self, folder):
        config = yaml.safe_load((OPS / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(OPS / "prometheus" / name) for name in config["rule_files"]]
        (token := folder / "token").write_text(self.secrets["METRICS_TOKEN"])
        for job in config["scrape_configs"]:
            job.pop("dns_sd_configs", None)
            job["static_configs"] = [
                {"targets": self.targets[job["job_name"].removeprefix("omnispool-")]}
            ]
            job.get("authorization", {})["credentials_file"] = str(token)
        (path := folder / "prometheus.yml").write_text(yaml.dump(config))
        self.prometheus_url = f"http://{(address := f'127.0.0.1:{free_port()}')}"
        flags = [
            f"--config.file={path}",
            f"--web.listen-address={address}",
            f"--storage.tsdb.path={folder}/data",
        ]
        command = [str(tool("prometheus")), *flags]
        return Component(
            "prometheus", command, folder / "log", lambda: answers(f"{self.prometheus_url}/-/ready")
        )

    def query(self, expression):
        reply = httpx.get(
            f"{self.prometheus_url}/api/v1/query", params={"query": expression}
        ).json()
        assert reply["status"] == "success", expression
        return reply["data"]["result"]


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with start_cluster(
        tmp_path_factory.mktemp("stack"), ["whisper-tiny"], settings=SHARED_CORES
    ) as cluster:
        cluster.api.kill()
        with cluster.database.engine.connect().execution_options(
            isolation_level="AUTOCOMMIT"
        ) as connection:
            connection.exec_driver_sql("CREATE DATABASE omnispool")
        deployment = Deployment(cluster)
        program, arguments, _ = deployment.launch("migrate")
        subprocess.run(program + arguments, check=True)
        key = subprocess.check_output([*program, "keys", "create", "ops", "--admin"], text=True)
        cluster.start(*map(deployment.component, ["api", "scheduler", "worker-cpu", "worker-cpu"]))
        cluster.start(deployment.prometheus(tmp_path_factory.mktemp("prometheus")))
        deployment.client = Client(f"http://{deployment.targets['api'][0]}", key)
        yield deployment


def test_two_workers_share_the_jobs(deployment):
    client = deployment.client
    jobs = [client.wait(job.id, 300) for job in [client.submit(SAMPLE) for _ in range(6)]]
    assert all("Good morning" in job.result.text for job in jobs)
    assert len({client.events(job.id)[1].worker for job in jobs}) == 2
    logs = "".join(path.read_text() for path in deployment.cluster.folder.logs.glob("worker-cpu*"))
    entries = [json.loads(line) for line in logs.splitlines() if line.startswith("{")]
    logged = {(entry["job_id"], entry["attempt"]) for entry in entries if "job_id" in entry}
    assert {(job.id, 1) for job in jobs} <= logged


def test_every_dashboard_alert_and_scaling_query_finds_its_series(deployment):
    for source in (SAMPLE, "s3://media/missing"):
        deployment.client.wait(deployment.client.submit(source).id, 300)
    eventually(lambda: len(deployment.query("up == 1")) == 4)
    panels = json.loads((OPS / "grafana/dashboards/omnispool.json").read_text())["panels"]
    scaled = yaml.safe_load((OPS / "kubernetes/worker/scaling.yaml").read_text())
    scaling = scaled["spec"]["triggers"][0]
    for expression in [target["expr"] for panel in panels for target in panel["targets"]] + [
        scaling["metadata"]["query"]
    ]:
        eventually(lambda expression=expression: deployment.query(expression), 30, expression)
    for rule in alert_rules():
        # A misspelt metric would also evaluate, and never fire.
        assert all(map(deployment.query, re.findall(r"omnispool_\w+", rule["expr"]))), rule["alert"]
        assert rule["alert"] == "OmnispoolManyFailures" or not deployment.query(rule["expr"]), rule[
            "alert"
        ]

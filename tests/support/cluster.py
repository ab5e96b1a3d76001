"""Real Postgres, Redis and S3 on loopback, and our components as processes, to use and to break."""

import os
import signal
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import boto3
import httpx
import redis

from omnispool import Client
from omnispool.errors import Outage
from omnispool.ids import new_api_secret
from omnispool.queue.publisher import JobQueue
from omnispool.runtime.processes import start_reaper
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.store import keys
from omnispool.store.database import Database
from omnispool_cli.stack import lifecycle
from omnispool_cli.stack.folder import DataFolder, free_port
from omnispool_cli.stack.service_components import (
    OMNISPOOL,
    api_component,
    scheduler_component,
    worker_component,
)
from tests.support.databases import sql

ROOT = Path(__file__).parents[2]

QUICK_SETTINGS = {
    "OMNISPOOL_CATALOGUE": str(ROOT / "tests/support/catalogue.toml"),
    "OMNISPOOL_LEASE_SECONDS": "4",
    "OMNISPOOL_RETRY_SECONDS": "0.1",
    "OMNISPOOL_WATCH_SECONDS": "0.5",
    "OMNISPOOL_DRAIN_SECONDS": "1",
    # Or whether a job is split would depend on workers that earlier tests have just killed.
    "OMNISPOOL_SPLIT": "never",
    "OMNISPOOL_WEBHOOK_RETRY_SECONDS": "0.1",
    "OMNISPOOL_WEBHOOK_TIMEOUT_SECONDS": "2",
    # 127.0.0.2 stays refused, which lets the guard be tested without leaving loopback.
    "OMNISPOOL_ALLOWED_NETWORKS": "127.0.0.1/32",
}


# One for the whole process, since it ends every descendant, those of other clusters too.
_reaper = cache(start_reaper)


def eventually(probe, seconds=60, what=None):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still waiting for {what or probe} after {seconds} s"
        time.sleep(0.05)
    return value


def until_running(cluster, *jobs):
    eventually(lambda: all(cluster.client.get(job.id).status == "running" for job in jobs))


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.settings = lifecycle.adopt_environment(folder)
        # For the tests' own S3 client, and for components of the first release.
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3", "AWS_REGION"):
            os.environ.pop(name, None)
        os.environ.update(folder.environment())
        self.url, self.key = os.environ["OMNISPOOL_URL"], os.environ["OMNISPOOL_API_KEY"]
        self.database = Database(self.settings)
        self.objects = ObjectStore(self.settings)
        self.queue = JobQueue(self.settings)
        self.s3 = boto3.Session().client("s3")
        self.redis = redis.Redis.from_url(self.settings.redis_url.get_secret_value())
        self.client = Client(self.url, self.key)
        self.http = self.http_as(self.key)
        self.servers = lifecycle.server_components(folder, self.settings)
        self.postgres, self.redis_server, self.s3_server = self.servers
        self.s3_server.is_ready = partial(self._s3_takes_writes, self.s3_server.is_ready)
        self.api = api_component(folder, self.settings, folder.load().ports["api"])
        self.components = []

    def _s3_takes_writes(self, is_ready):
        """Scripted workers do not wait for that, as real ones do."""
        with suppress(Outage):
            objects = ObjectStore(self.settings, read_timeout=10)
            return is_ready() and objects.check_round_trip() is None
        return False

    def start(self, *components):
        for component in components:
            component.start()
            if component not in self.components:
                self.components.append(component)
        for component in components:
            self.wait_for(component)

    def wait_for(self, component):
        def ready():
            assert component.running, f"{component.name} died:\n{component.log_tail(40)}"
            return component.is_ready()

        eventually(ready, 400, component.name)

    @contextmanager
    def running(self, *components):
        try:
            self.start(*components)
            yield components[0]
        finally:
            for component in components:
                component.kill()

    @contextmanager
    def without(self, component):
        """Kill a part as a power cut would, and bring it back afterwards."""
        component.kill()
        try:
            yield
        finally:
            self.revive(component)

    def revive(self, component):
        # Postgres will not start until the last process of the killed one has noticed and left.
        def up():
            if not component.running:
                component.start()
            return component.is_ready()

        eventually(up, 120, component.name)

    @contextmanager
    def frozen(self, component):
        os.killpg(component.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(component.process.pid, signal.SIGCONT)

    @contextmanager
    def deploying(self, model):
        """Has a worker for the model seem to be loading, so that OpenAI's routes wait for it."""
        self.sql(
            "INSERT INTO workers (id, model, state, details, seen_at) "
            "VALUES ('worker_loading', :model, 'loading', '{}', now() + interval '1 h')",
            model=model,
        )
        try:
            yield
        finally:
            self.sql("DELETE FROM workers WHERE id = 'worker_loading'")

    def worker(self, model="scripted", module="tests.support.scripted", **settings):
        """With `module=None`, the real worker on real vLLM."""
        program = [sys.executable, "-m", module] if module else [*OMNISPOOL, "worker", "--model"]
        self.components.append(component := worker_component(
            self.folder, self.settings, self.database, len(self.components), [*program, model]
        ))  # fmt: skip
        component.environment = _variables(settings)
        return component

    def scheduler(self, module=None, **settings):
        component = scheduler_component(self.folder)
        component.command = [sys.executable, "-m", module] if module else component.command
        component.environment = _variables(settings)
        return component

    def another_api(self, **settings):
        port = free_port()
        component = api_component(self.folder, self.settings, port)
        component.environment = _variables(settings)
        return component, f"http://127.0.0.1:{port}"

    def settings_with(self, **changes):
        return Settings(**self.settings.model_dump() | changes)

    def http_as(self, key, url=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=url or self.url, headers=headers, timeout=90)

    def new_key(self, owner, **options):
        """Unlike a default key, it may read the bucket `media` and use any priority."""
        secret = new_api_secret()
        if not options.get("admin"):
            options = {"sources": ["s3://media/"], "max_priority": "high"} | options
        return secret, keys.create_key(self.database, secret, owner, **options)

    def client_of(self, owner):
        return Client(self.url, self.new_key(owner)[0])

    def put(self, key, data):
        self.s3.put_object(Bucket="media", Key=key, Body=data)
        return f"s3://media/{key}"

    def read(self, uri):
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        return self.s3.get_object(Bucket=bucket, Key=key)["Body"].read()

    def own_keys(self, prefix):
        return [entry.key for entry in self.objects.list_own(prefix)]

    def sql(self, statement, **parameters):
        return sql(self.database, statement, **parameters)


def _variables(settings):
    return {f"OMNISPOOL_{name.upper()}": str(value) for name, value in settings.items()}


@contextmanager
def start_cluster(path, models=("scripted",), settings=QUICK_SETTINGS):
    """The servers and the API. Whatever is started through it ends with it."""
    with ExitStack() as stack:
        stack.callback(os.environ.update, dict(os.environ))
        stack.callback(os.environ.clear)
        for name in [name for name in os.environ if name.startswith("OMNISPOOL_")]:
            del os.environ[name]
        os.environ.update(settings, XDG_STATE_HOME=str(path / "state"))
        os.environ["PYTHONPATH"] = f"{ROOT}:{os.environ.get('PYTHONPATH', '')}".rstrip(":")
        _reaper()
        folder = DataFolder(path)
        stack.enter_context(folder.locked())
        folder.prepare(list(models), free_port())
        cluster = Cluster(folder)
        stack.callback(lambda: [component.kill() for component in reversed(cluster.components)])
        stack.callback(cluster.database.close)
        cluster.start(*cluster.servers)
        lifecycle.prepare_database(folder, cluster.database)
        cluster.start(cluster.api)
        yield cluster

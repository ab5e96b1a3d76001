"""Push jobs through nginx, PgBouncer and Redis on TLS, with failovers and rolling restarts.

The client has its default retries. Everything runs on loopback and ends by itself.
"""

import argparse
import itertools
import json
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg

from omnispool import Client
from omnispool.store.database import Database
from tests.chaos.checker import check
from tests.chaos.run import SPLITTING, UNSETTLED, Streams, submit
from tests.support.cluster import eventually, start_cluster
from tests.support.prefixes import Prefix
from tests.support.production import (
    Address,
    Certificates,
    PgBouncer,
    PostgresReplica,
    ThrottledS3,
    TlsRedis,
    open_folder,
    our_nginx,
    rediss_url,
)
from tests.support.scripted import script
from tests.support.web import web_server

CALLERS = 6
OBJECTS_AN_INGESTION = 10


class Production:
    """Two of each component, and a replica each for Postgres and Redis."""

    def __init__(self, cluster, folder):
        self.cluster, certificates = cluster, Certificates(folder)
        cluster.api.kill()
        cluster.redis_server.kill()
        self.primary_url = cluster.settings.database_url.get_secret_value()
        self.replica, self.pooler = PostgresReplica(folder, cluster), PgBouncer(folder, cluster)
        self.redis, self.redis_replica = (TlsRedis(folder, certificates) for _ in range(2))
        self.redis_name = Address(folder).point_at(self.redis.port)
        self.s3 = ThrottledS3(folder, cluster)
        cluster.start(
            self.replica, self.pooler, self.redis, self.redis_replica, self.redis_name, self.s3
        )
        self._set_on_primary("synchronous_standby_names", "replica")
        eventually(lambda: cluster.sql("SELECT FROM pg_stat_replication WHERE sync_state = 'sync'"))
        self.redis_replica.follow(self.redis)
        eventually(lambda: self.redis_replica.admin.info()["master_link_status"] == "up")

        redis_url = f"{rediss_url(self.redis_name.port)}?ssl_ca_certs={certificates.authority}"
        os.environ.update(
            OMNISPOOL_DATABASE_URL=self.pooler.url,
            OMNISPOOL_REDIS_URL=redis_url,
            OMNISPOOL_BUCKETS=json.dumps({"*": self.s3.access}),
            OMNISPOOL_ROOT_PATH="/speech",
        )
        cluster.database = Database(cluster.settings_with(database_url=self.pooler.url))
        apis, urls = zip(*(cluster.another_api(drain_seconds=10) for _ in range(2)), strict=True)
        self.workers = [cluster.worker(**SPLITTING) for _ in range(2)]
        self.components = [*apis, cluster.scheduler(), cluster.scheduler(), *self.workers]
        nginx = our_nginx(folder, urls, "/speech")
        cluster.start(*self.components, nginx)
        cluster.client = Client(f"{nginx.url}/speech", cluster.key)

    def _set_on_primary(self, name, value):
        with psycopg.connect(self.primary_url, autocommit=True) as connection:
            connection.execute(f"ALTER SYSTEM SET {name} = '{value}'")
            connection.execute("SELECT pg_reload_conf()")

    def promote_postgres(self):
        self._set_on_primary("default_transaction_read_only", "on")
        time.sleep(2)
        self.cluster.postgres.kill()
        self.replica.promote()
        self.pooler.point_at(self.replica.port)

    def promote_redis(self):
        """The old primary stays up as a replica, with the connections that it has."""
        self.redis_replica.promote()
        self.redis.follow(self.redis_replica)
        time.sleep(2)
        self.redis_name.point_at(self.redis_replica.port)

    def throttle(self, *what):
        with self.s3.throttling(*what):
            time.sleep(8)

    def restart(self, component):
        component.ask_to_stop()
        component.wait_or_kill()
        self.cluster.start(component)

    def faults(self):
        throttles = [["own", "media"], ["media"], ["outputs"]]
        return {
            "promoting Postgres": self.promote_postgres,
            "promoting Redis": self.promote_redis,
            **{f"throttling {what}": lambda what=what: self.throttle(*what) for what in throttles},
            **{
                f"restarting {each.name} ({number})": lambda each=each: self.restart(each)
                for number, each in enumerate(self.components)
            },
        }

    def problems(self):
        """Each worker has loaded its model at its start and at its one restart."""
        loads = {w.name: w.log.read_text().count("running canary") for w in self.workers}
        return [
            *(f"{each.name} has stopped" for each in self.components if not each.running),
            *(
                f"{name} loaded its model {count} times"
                for name, count in loads.items()
                if count != 2
            ),
        ]


def ingest(cluster, webhook_url):
    """Gives what each of its jobs must come to, once it has checked the outputs."""
    prefix, pitches = Prefix(cluster), range(300, 300 + 2 * OBJECTS_AN_INGESTION, 2)
    prefix.put({f"{hertz}.wav": hertz for hertz in pitches})
    ended = prefix.run(job=script(sleep=0.2) | {"webhook_url": webhook_url}, formats=["txt"])
    assert (ended.status, ended.counts.succeeded) == ("completed", len(pitches)), ended
    assert all(prefix.written(f"{hertz}.wav.txt") == f"{hertz} Hz\n" for hertz in pitches)
    outcomes = cluster.client.outcomes(ended.id)
    return {outcome.job_id: outcome.name.replace(".wav", " Hz") for outcome in outcomes}


def run(seed):
    with (
        open_folder() as folder,
        start_cluster(folder / "stack") as cluster,
        web_server() as receiver,
        ThreadPoolExecutor(CALLERS + 1) as pool,
    ):
        production, done, numbers = (
            Production(cluster, folder),
            threading.Event(),
            itertools.count(),
        )
        client, expected, raised = cluster.client, {}, []
        streams = Streams(client)

        def submit_and_wait():
            job_id, right = submit(client, streams, folder, receiver.url, seed, next(numbers))
            expected[job_id] = right
            client.wait(job_id, 180)
            client.events(job_id)

        def keep_calling(call):
            while not done.is_set():
                try:
                    call()
                except Exception as error:
                    raised.append(f"a call raised {error!r}")

        calls = [submit_and_wait] * CALLERS + [
            lambda: expected.update(ingest(cluster, receiver.url))
        ]
        callers = [pool.submit(keep_calling, call) for call in calls]
        faults = production.faults()
        try:
            for name in random.Random(seed).sample(list(faults), len(faults)):
                # Work has to flow again after each fault, and be under way at the next.
                wanted = len(expected) + 4 * CALLERS
                eventually(
                    lambda wanted=wanted: len(expected) >= wanted, 120, f"work before {name}"
                )
                print(f"{name} after {len(expected)} jobs", flush=True)
                faults[name]()
            wanted = len(expected) + 4 * CALLERS
            eventually(lambda: len(expected) >= wanted, 120, "work after the last fault")
        finally:
            done.set()
        for caller in callers:
            caller.result()
        with suppress(AssertionError):  # the checker says what is stuck
            eventually(lambda: not cluster.sql(UNSETTLED), 120)
        streams.wait(60)
        print(f"{len(expected)} jobs, {len(streams.texts)} streamed, {len(faults)} faults")
        with closing(cluster.database):
            found = check(cluster, expected, receiver.received, streams.texts)
        return raised + production.problems() + found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    problems = run(parser.parse_args().seed)
    print(*problems[:20], f"{len(problems)} problems", sep="\n")
    sys.exit(bool(problems))

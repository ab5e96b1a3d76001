"""Push jobs through two workers while every component is killed in turn, then check each job.

The seed fixes the jobs and the order of the faults. Everything runs on loopback and ends by itself.
"""

import argparse
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks.videos import encoded, slide
from omnispool import Client, OmnispoolError
from tests.chaos.checker import check
from tests.support.cluster import QUICK_SETTINGS, eventually, start_cluster
from tests.support.media import scale, tone, wav
from tests.support.scripted import script
from tests.support.scripted_text import doing
from tests.support.web import web_server

LEASE_SECONDS = float(QUICK_SETTINGS["OMNISPOOL_LEASE_SECONDS"])
JOBS_A_ROUND = 250
ONE_SPLIT_JOB_IN = 20
# The workers of the steps that follow a transcript, each with its module.
LATER_WORKERS = {
    "scripted-text": "tests.support.scripted_text",
    "scripted-eyes": "tests.support.scripted_eyes",
    "multilingual-minilm": "tests.support.scripted_vectors",
}
SPLITTING = {"split": "always", "stretch_seconds": 20}
UNSETTLED = "SELECT id FROM jobs WHERE finished_at IS NULL UNION SELECT id FROM webhook_deliveries"


class Faults:
    def __init__(self, cluster, rng, sabotage):
        self.cluster, self.rng = cluster, rng
        broken = "tests.chaos.sabotage"
        worker = {"module": broken} if sabotage == "fencing" else {}
        self.workers = [cluster.worker(**worker, **SPLITTING) for _ in range(2)]
        self.schedulers = [
            cluster.scheduler(broken if sabotage == "rescuing" else None) for _ in range(2)
        ]
        self.later_workers = [cluster.worker(*each) for each in LATER_WORKERS.items()]
        cluster.start(*self.workers, *self.later_workers, *self.schedulers)

    def _bounce(self, *components):
        for component in components:
            component.kill()
        time.sleep(self.rng.uniform(0.2, 2))
        for component in components:
            self.cluster.revive(component)

    def kill_worker(self):
        self._bounce(self.rng.choice(self.workers))

    def kill_later_workers(self):
        running = "SELECT FROM steps WHERE status = 'running' AND kind IN ('question', 'embedding')"
        with suppress(AssertionError):
            eventually(lambda: self.cluster.sql(running), 5)
        self._bounce(*self.later_workers)

    def drain_worker(self):
        worker = self.rng.choice(self.workers)
        worker.process.send_signal(signal.SIGTERM)
        worker.wait_or_kill()
        self.cluster.revive(worker)

    def freeze_worker(self):
        with self.cluster.frozen(self.rng.choice(self.workers)):
            time.sleep(2.5 * LEASE_SECONDS)

    def wipe_redis(self):
        # With the workers held, so that there is a backlog to lose.
        with self.cluster.frozen(self.workers[0]), self.cluster.frozen(self.workers[1]):
            time.sleep(1)
            self.cluster.redis.flushall()

    def restart_redis(self):
        self._bounce(self.cluster.redis_server)

    def restart_postgres(self):
        self._bounce(self.cluster.postgres)

    def restart_s3(self):
        self._bounce(self.cluster.s3_server)

    def kill_api(self):
        self._bounce(self.cluster.api)

    def kill_schedulers(self):
        self._bounce(*self.schedulers)


FAULTS = [name for name in vars(Faults) if not name.startswith("_")]


class Streams:
    """Follows jobs from threads that end with the process, in case a job never does."""

    def __init__(self, client):
        self._client, self._threads, self.texts = client, [], {}

    def open(self, job_id):
        def follow():
            try:
                self.texts[job_id] = " ".join(each.text for each in self._client.stream(job_id))
            except (OmnispoolError, RuntimeError) as error:  # the second once the client is closed
                self.texts[job_id] = repr(error)

        self.texts[job_id] = "no end"
        self._threads.append(thread := threading.Thread(target=follow, daemon=True))
        thread.start()

    def wait(self, seconds):
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))


def submit(client, streams, folder, webhook_url, seed, number, videos=False):
    """The job's id and what it must come to. The client repeats a request until it is accepted."""
    rng = random.Random(f"{seed}-{number}")
    fields = script(sleep=rng.uniform(0.3, 1.2), each_tone=True) | {"webhook_url": webhook_url}
    if number % ONE_SPLIT_JOB_IN == ONE_SPLIT_JOB_IN - 1:
        sound, words = scale(20, first=1000 + 2 * (number % 2000))
        (path := folder / f"{number}.wav").write_bytes(wav(sound))
        job_id = client.submit(path, **fields).id
        streams.open(job_id)
        return job_id, words
    if videos and number % ONE_SPLIT_JOB_IN in (3, 4):
        return _submit_video(client, folder / f"{number}.mp4", 200 + 2 * (number % 2000), fields)
    if rng.random() < 0.03:
        return client.submit(f"s3://media/missing/{number}", **fields).id, "input_not_found"
    hertz = 100 + 2 * (number % 3500)
    (path := folder / f"{number}.wav").write_bytes(wav(tone(1, hertz)))
    return client.submit(
        path, priority=rng.choice(["high", "normal", "low"]), **fields
    ).id, f"{hertz} Hz"


def _submit_video(client, path, hertz, fields):
    """Two slides, with a question about the transcript and one about each, to be embedded."""
    slides = [slide(text, (320, 180)) for text in ("One", "Another slide\nwith more words")]
    path.write_bytes(encoded([each for each in slides for _ in range(10)], 5, tone(4, hertz)))
    questions = [
        {"name": "told", "prompt": doing(say=f"{hertz} Hz")},
        {"name": "seen", "prompt": "What?", "per": "shot"},
    ]
    fields = fields | {"questions": questions, "embed": True, "language": "en"}
    return client.submit(path, **fields).id, f"{hertz} Hz"


def run(jobs, seed, sabotage=None, faults=FAULTS, settle_seconds=180):
    rng = random.Random(seed)
    plan = [
        name
        for _ in range(max(1, jobs // JOBS_A_ROUND // 2))
        for name in rng.sample(faults, len(faults))
    ]
    with (
        tempfile.TemporaryDirectory() as path,
        start_cluster(Path(path, "stack"), ["scripted", *LATER_WORKERS]) as cluster,
        web_server() as receiver,
        Client(cluster.url, cluster.key, retries=10) as client,
        ThreadPoolExecutor(4) as pool,
    ):
        mischief, streams, submissions = Faults(cluster, rng, sabotage), Streams(client), []

        def paced(number):
            time.sleep(0.15)  # so that submissions are still arriving when the fault strikes
            return submit(client, streams, Path(path), receiver.url, seed, number, videos=True)

        for index, name in enumerate(plan):
            batch = [pool.submit(paced, number) for number in range(index, jobs, len(plan))]
            batch[len(batch) // 2].result()
            print(f"{name} after {len(submissions) + len(batch) // 2} jobs", flush=True)
            getattr(mischief, name)()
            submissions += batch
        expected = dict(future.result() for future in submissions)

        with suppress(AssertionError):  # the checker says what is stuck
            eventually(lambda: not cluster.sql(UNSETTLED), settle_seconds)
        streams.wait(settle_seconds / 3)
        time.sleep(2)  # for any late write
        causes = cluster.sql("SELECT error_code FROM job_events WHERE type LIKE '%requeued'")
        requeued = dict(Counter(cause for (cause,) in causes))
        print(f"{len(expected)} jobs, {len(plan)} faults; requeued: {requeued}")
        ((split,),) = cluster.sql("SELECT count(*) FROM job_events WHERE type = 'split'")
        print(f"{split} jobs were split, and {len(streams.texts)} streamed")
        assert split or sabotage
        return check(cluster, expected, receiver.received, streams.texts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without", choices=["fencing", "rescuing"])
    options = parser.parse_args()
    problems = run(options.jobs, options.seed, options.without)
    print(*problems[:20], f"{len(problems)} problems", sep="\n")
    sys.exit(bool(problems))

"""The ways in. Each returns once its user has the answer, or raises Unavailable."""

import base64
import json
import os
import random
import shutil
import subprocess
from pathlib import Path
from typing import Any

import openai

from omnispool.schemas.search import SearchBy
from omnispool.storage.uris import S3Uri
from omnispool_cli.stack.service_components import OMNISPOOL
from tests.support.batches import TRANSCRIPTIONS, ended, line, lines_of, start_batch
from tests.support.cluster import Cluster, eventually

Options = dict[str, Any]
_LONGEST_WAIT_SECONDS = 600


class Unavailable(Exception):
    """This way does not offer the feature."""


class Way:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def job(self, path: Path, options: Options) -> None:
        raise Unavailable

    def folder(self, path: Path) -> None:
        raise Unavailable

    def download(self, job_id: str, format: str) -> None:
        raise Unavailable

    def ingest(self, uri: str) -> None:
        """Transcribes an S3 prefix, or the rows of a data set's file."""
        raise Unavailable

    def export(self, ingestion_id: str) -> None:
        raise Unavailable

    def search(self, words: str, by: SearchBy = "words") -> None:
        raise Unavailable

    def correct(self, job_id: str, version: int) -> None:
        raise Unavailable


def _as_text(options: Options) -> dict[str, str]:
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in options.items()}


def as_unseen(path: Path) -> bytes:
    """Returns the file with a few more bytes, so that no earlier job's result is used for it."""
    return path.read_bytes() + os.urandom(4)


def _source_field(uri: str) -> dict[str, str]:
    return {"source" if uri.endswith("/") else "manifest": uri}


class Http(Way):
    def _submit(self, path: Path, options: Options) -> str:
        files = {"file": (path.name, path.read_bytes())}
        reply = self.cluster.http.post("/v1/jobs", files=files, data=_as_text(options))
        return reply.raise_for_status().json()["id"]

    def _wait(self, job_id: str) -> None:
        job = {"finished_at": None}
        while not job["finished_at"]:
            job = self.cluster.http.get(f"/v1/jobs/{job_id}?wait=20").json()
        assert job["result"], job["error"]

    def job(self, path: Path, options: Options) -> None:
        self._wait(self._submit(path, options))

    def folder(self, path: Path) -> None:
        for job_id in [self._submit(file, {}) for file in sorted(path.iterdir())]:
            self._wait(job_id)

    def download(self, job_id: str, format: str) -> None:
        self.cluster.http.get(f"/v1/jobs/{job_id}/result?format={format}").raise_for_status()

    def ingest(self, uri: str) -> None:
        http = self.cluster.http
        started = http.post("/v1/ingestions", json=_source_field(uri)).raise_for_status().json()

        def if_finished() -> Any:
            latest = http.get(f"/v1/ingestions/{started['id']}").json()
            return latest["finished_at"] and latest

        ingestion = eventually(if_finished, _LONGEST_WAIT_SECONDS)
        assert ingestion["counts"]["succeeded"] == ingestion["chosen"]["objects"] > 0

    def export(self, ingestion_id: str) -> None:
        path = f"/v1/ingestions/{ingestion_id}/results?format=parquet"
        self.cluster.http.get(path).raise_for_status()

    def search(self, words: str, by: SearchBy = "words") -> None:
        assert self.cluster.http.get("/v1/search", params={"q": words, "by": by}).json()["data"]

    def correct(self, job_id: str, version: int) -> None:
        body = {"version": version, "segments": [{"index": 0, "text": f"Version {version}."}]}
        self.cluster.http.patch(f"/v1/jobs/{job_id}/result", json=body).raise_for_status()


class Python(Way):
    def job(self, path: Path, options: Options) -> None:
        client = self.cluster.client
        job = client.wait(client.submit(path, **options).id)
        assert job.result, job.error

    def folder(self, path: Path) -> None:
        client = self.cluster.client
        jobs = [client.submit(file) for file in sorted(path.iterdir())]
        assert all(client.wait(job.id).result for job in jobs)

    def download(self, job_id: str, format: str) -> None:
        self.cluster.client.result_file(job_id, format)

    def ingest(self, uri: str) -> None:
        client = self.cluster.client
        assert client.wait_for_ingestion(client.ingest(**_source_field(uri)).id).counts.succeeded

    def export(self, ingestion_id: str) -> None:
        assert b"".join(self.cluster.client.export(ingestion_id, "parquet"))

    def search(self, words: str, by: SearchBy = "words") -> None:
        next(self.cluster.client.search(words, by=by))

    def correct(self, job_id: str, version: int) -> None:
        segments = [{"index": 0, "text": f"Version {version}."}]
        self.cluster.client.correct(job_id, version, segments=segments)


class Command(Way):
    runs = 0

    def _run(self, *arguments: object) -> None:
        subprocess.run([*OMNISPOOL, *map(str, arguments)], capture_output=True, check=True)

    def job(self, path: Path, options: Options) -> None:
        flags = []
        for name, value in options.items():
            flag = f"--{name.replace('_', '-')}"
            if name == "redact":
                flags += [f"{flag}={kind}" for kind in value]
            else:
                flags.append(flag if value is True else f"{flag}={_as_text(options)[name]}")
        self._run("submit", path, *flags)

    def folder(self, path: Path) -> None:
        self.runs += 1  # a folder of the same name would be done already
        copy = shutil.copytree(path, path.with_name(f"{path.name} {self.runs}"))
        self._run("ingest", copy, f"--seed={self.runs}")

    def download(self, job_id: str, format: str) -> None:
        self._run("result", job_id, f"--format={format}")

    def ingest(self, uri: str) -> None:
        self._run("ingest", uri)

    def export(self, ingestion_id: str) -> None:
        self.download(ingestion_id, "parquet")

    def search(self, words: str, by: SearchBy = "words") -> None:
        self._run("search", words, f"--by={by}")


class OpenAi(Way):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._client = openai.OpenAI(base_url=f"{cluster.url}/v1", api_key=cluster.key)

    def job(self, path: Path, options: Options) -> None:
        if "prompt" in options:
            return self._chat(path, options)
        forms = {
            (): {},
            ("task",): {},
            ("words",): {"response_format": "verbose_json", "timestamp_granularities": ["word"]},
            ("speakers",): {"response_format": "diarized_json"},
        }
        if tuple(options) not in forms:
            raise Unavailable
        file = (path.name, as_unseen(path))
        audio = self._client.audio
        route = audio.translations if "task" in options else audio.transcriptions
        route.create(file=file, model="whisper-1", **forms[tuple(options)])
        return None

    def ingest(self, uri: str) -> None:
        """Runs a batch with a line for each object."""
        if not uri.endswith("/"):
            raise Unavailable
        bucket, prefix = S3Uri.parse(uri)
        listed = self.cluster.s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
        urls = [str(S3Uri(bucket, each["Key"])) for each in listed]
        lines = [line(url, TRANSCRIPTIONS, model="whisper-1", file_url=url) for url in urls]
        started = start_batch(self._client, TRANSCRIPTIONS, lines)
        batch = ended(self._client, started, _LONGEST_WAIT_SECONDS)
        assert len(lines_of(self._client, batch.output_file_id)) == len(urls)

    def _chat(self, path: Path, options: Options) -> None:
        picture = {"url": f"data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()}"}
        content = [
            {"type": "image_url", "image_url": picture},
            {"type": "text", "text": options["prompt"]},
        ]
        self._client.chat.completions.create(
            seed=random.getrandbits(32),
            model=self._client.models.list().data[0].id,
            messages=[{"role": "user", "content": content}],
            max_tokens=options["max_tokens"],
        )

"""A prefix of its own for one test, to fill and to ingest."""

import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.support.media import tone, wav

TONES = {"voice_detection": False}


class Prefix:
    def __init__(self, cluster):
        self.cluster, self.key = cluster, f"bulk/{uuid.uuid4().hex}/"
        self.source, self.output = f"s3://media/{self.key}", f"s3://media/{self.key}out/"

    def put(self, files):
        """A number stands for a tone of that pitch."""

        def put(name):
            content = files[name]
            self.cluster.put(
                self.key + name, content if isinstance(content, bytes) else wav(tone(1, content))
            )

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(put, files))

    def start(self, client=None, **fields):
        source = {} if "manifest" in fields else {"source": self.source}
        client = client or self.cluster.client
        return client.ingest(**{"job": TONES, "output": self.output} | source | fields)

    def run(self, **fields):
        return self.cluster.client.wait_for_ingestion(self.start(**fields).id, 120)

    def written(self, name):
        return self.cluster.read(self.output + name).decode()

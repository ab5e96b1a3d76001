"""Rows and lines whose model has no worker wait, and those behind them go on."""

import json
import uuid

import pytest

from omnispool_scheduler.ingestions.feeder import MIN_DEPTH
from tests.support.batches import TRANSCRIPTIONS, transcription
from tests.support.cluster import eventually
from tests.support.prefixes import Prefix

pytestmark = pytest.mark.lengthy

STUCK = 4 * MIN_DEPTH
UNHOSTED_QUESTION = {"name": "q", "prompt": "What?", "model": "smollm2-360m"}


@pytest.mark.parametrize("needs", [{"model": "unhosted"}, {"questions": [UNHOSTED_QUESTION]}])
def test_a_manifests_other_rows_go_on(service, needs):
    client, prefix = service.client_of(str(uuid.uuid4())), Prefix(service)
    row = {"uri": f"{prefix.source}a.wav"}
    rows = [row | needs | {"number": number} for number in range(STUCK)] + [row]
    prefix.put({"a.wav": 440, "rows.jsonl": "\n".join(map(json.dumps, rows)).encode()})
    ingestion = prefix.start(client, manifest=f"{prefix.source}rows.jsonl", output=None)
    eventually(lambda: client.ingestion(ingestion.id).counts.succeeded == 1)
    assert len(list(client.jobs())) < STUCK
    client.delete_ingestion(ingestion.id)


def test_a_batchs_other_lines_go_on(service):
    client, prefix = service.client_of(str(uuid.uuid4())), Prefix(service)
    prefix.put({"a.wav": 440})
    uri = f"{prefix.source}a.wav"
    lines = [transcription(str(number), uri, model="unhosted") for number in range(STUCK)]
    file = client.create_file("\n".join([*lines, transcription("last", uri)]).encode())
    with service.deploying("unhosted"):
        batch = client.create_batch(file.id, TRANSCRIPTIONS)
        eventually(lambda: client.batch(batch.id).request_counts.completed == 1)
    assert len(list(client.jobs())) == MIN_DEPTH + 1
    client.delete_batch(batch.id)

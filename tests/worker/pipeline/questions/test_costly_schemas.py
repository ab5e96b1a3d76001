"""A `json_schema` that takes for ever fails its own request, and nothing else."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from omnispool.errors import Refusal
from omnispool.runtime.limited_processes import MAX_LIMITED_PROCESSES
from tests.support.media import tone, wav
from tests.support.prefixes import Prefix

pytestmark = pytest.mark.lengthy

MODEL = "scripted-chat"
BACKTRACKING = {"type": "string", "pattern": "^([a-z]+ ?)*[.]$|^[a-z ]+$"}
SENTENCE = "the customer wanted to know whether the parcel would arrive before the long weekend"
# Each class is spelt out character by character, for both letter cases.
SLOW_TO_READ = {"pattern": "(?i)" + "[ -\uffff]" * 6000}


@pytest.fixture(scope="module")
def ask(cluster):
    """Submits a question that the engine answers as given. One worker must outlive them all."""

    def ask(schema, answer, seconds=(1,)):
        uris = [cluster.put(f"asked/{length}.wav", wav(tone(length))) for length in seconds]
        prompt = f"Say «{json.dumps(answer)}»"
        return cluster.client.submit(*uris, model=MODEL, prompt=prompt, json_schema=schema)

    budgets = {"worker_decoders": 2, "worker_window_bytes": 1}
    with cluster.running(cluster.worker(MODEL, "tests.support.scripted_chat", **budgets)) as worker:
        ask.worker = psutil.Process(worker.process.pid)
        yield ask
        assert worker.running


@pytest.mark.parametrize(
    ("schema", "answer", "cause"),
    [
        (BACKTRACKING, SENTENCE, "repeat inside a repeat"),
        ({"type": "array", "minItems": 10**6, "maxItems": 10**7}, [], "to compile"),
    ],
    ids=["checking the answer", "compiling the grammar"],
)
def test_only_the_job_with_the_costly_schema_fails(cluster, ask, schema, answer, cause):
    costly, ordinary = ask(schema, answer), ask({"pattern": "^[a-z ]+$"}, SENTENCE)
    assert cluster.client.wait(ordinary.id, 30).result.parsed == SENTENCE
    costly = cluster.client.wait(costly.id, 120)
    assert costly.error.code == "invalid_schema"
    assert cause in costly.error.message
    assert costly.attempts == 1


def test_jobs_that_time_out_in_a_helper_still_count_as_their_owners(cluster, ask):
    uri, owner = cluster.put("asked/1.wav", wav(tone(1))), cluster.client_of("impatient")
    fields = {"model": MODEL, "prompt": f"Say «{json.dumps(SENTENCE)}»", "timeout": 0.5}
    jobs = [owner.submit(uri, json_schema=BACKTRACKING, **fields) for _ in range(12)]
    assert {owner.wait(job.id, 60).error.code for job in jobs} == {"timeout"}
    busy = [
        p
        for p in ask.worker.children(recursive=True)
        if p.status() == psutil.STATUS_RUNNING and p.nice() >= 10
    ]
    assert len(busy) < MAX_LIMITED_PROCESSES


def test_questions_about_one_and_several_inputs_share_the_least_budgets(cluster, ask):
    jobs = [ask({}, 7, seconds) for seconds in [(400,), (1, 2), (2,), (401,), (1, 2, 3)] * 2]
    assert [cluster.client.wait(job.id, 120).result.parsed for job in jobs] == [7] * len(jobs)


@pytest.mark.slow
def test_the_api_answers_others_while_it_reads_a_schema_and_then_refuses_it(cluster, ask):
    with ThreadPoolExecutor(1) as pool:
        submission = pool.submit(ask, SLOW_TO_READ, "")
        while not submission.done():
            assert cluster.http.get("/v1/models", timeout=4).status_code == 200
    with pytest.raises(Refusal, match="to read"):
        submission.result()


@pytest.mark.slow
def test_such_a_schema_in_a_manifest_fails_its_row_alone(cluster, ask):
    prefix = Prefix(cluster)
    rows = [{"uri": f"{prefix.source}a.wav", "json_schema": s} for s in (SLOW_TO_READ, {})]
    prefix.put({"a.wav": 300, "rows.jsonl": "\n".join(map(json.dumps, rows)).encode()})
    job = {"model": MODEL, "prompt": "Say «1»"}
    ingestion = prefix.run(manifest=f"{prefix.source}rows.jsonl", job=job)
    costly, ordinary = cluster.client.outcomes(ingestion.id)
    assert costly.error.code == "invalid_schema"
    assert ordinary.parsed == 1

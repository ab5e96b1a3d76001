"""One model behind the service, with a view of what reached its engine."""

import pickle
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from tests.support.cluster import eventually
from tests.support.forked_workers import forked
from tests.support.media import noise, tone


@dataclass
class Outcome:
    job: object
    requests: list
    completions: list

    @property
    def result(self):
        assert self.job.result, self.job.error
        return self.job.result

    @property
    def warnings(self):
        return {warning.code for warning in self.result.warnings}

    def media(self, kind, request=0):
        return self.requests[request].prompt.get("multi_modal_data", {}).get(kind, [])


class Hosted:
    def __init__(self, cluster, model, folder, worker):
        self.cluster, self.model, self.folder, self.worker = cluster, model, folder, worker

    def submit(self, *inputs, **fields):
        uris = [self.cluster.put(f"asked/{uuid.uuid4()}", data) for data in inputs]
        defaults = {"max_tokens": 8} | ({} if "task" in fields else {"prompt": "What is this?"})
        return self.cluster.client.submit(*uris, model=self.model, **defaults | fields)

    def outcome(self, job):
        job = self.cluster.client.wait(job.id, 400)
        paths = sorted(
            self.folder.glob(f"{job.id}-*"), key=lambda path: int(path.stem.split("-")[-1])
        )
        pairs = [pickle.loads(path.read_bytes()) for path in paths]
        if job.result:
            assert len(pairs) == job.result.usage.engine_requests > 0, "a request was not recorded"
        # Checked on every request of every test: our arithmetic is vLLM's.
        counted = [(r.prompt_tokens, c.prompt_tokens) for r, c in pairs if r.prompt_tokens]
        assert [ours for ours, _ in counted] == [theirs for _, theirs in counted]
        assert "requeued" not in [event.type for event in self.cluster.client.events(job.id)]
        return Outcome(job, [r for r, _ in pairs], [c for _, c in pairs])

    def ask(self, *inputs, **fields):
        return self.outcome(self.submit(*inputs, **fields))

    def text_of(self, token_ids):
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        return tokenizer.decode(token_ids, skip_special_tokens=False)

    def ask_together(self, requests):
        return [self.outcome(job) for job in [self.submit(*inputs) for inputs in requests]]

    def assert_preempted(self):
        query = "SELECT details FROM workers WHERE model = :model ORDER BY id DESC"
        eventually(
            lambda: self.cluster.sql(query, model=self.model)[0].details["preemptions"],
            10,
            "a preemption",
        )

    def notices_difference(self, one, same_but_changed):
        """Whether the change reaches the log-probabilities, where a repeat does not."""
        first, again, changed = (
            np.sort([completion.logprobs[0] for completion in self.ask(data).completions])
            for data in (one, one, same_but_changed)
        )
        return np.abs(first - changed).max() > max(1e-5, 10 * np.abs(first - again).max())


def with_last_second_changed(seconds):
    sound = noise(seconds)
    return sound, np.concatenate([sound[:-16_000], tone(1)])


def model_worker(cluster, model, folder, *settings, miniature=True, gpu_runner=None):
    """Returns a worker for a catalogue model, with its weights in `folder`.

    `gpu_runner` is "V1" or "V2": that model runner of vLLM's then runs as it does on a GPU.
    """
    lines = [f'[models."{model}"]', f'weights = "{folder}"' * miniature, *settings]
    (catalogue := folder / "models.toml").write_text("\n".join(lines))
    settings = {"catalogue": catalogue, "recordings": folder, "lease_seconds": 120}
    if gpu_runner:
        worker = cluster.worker(model, "tests.support.gpu_runner_on_cpu", **settings)
        worker.environment["VLLM_USE_V2_MODEL_RUNNER"] = str(int(gpu_runner == "V2"))
        return worker
    return forked(cluster.worker(model, "tests.support.recording", **settings))


@contextmanager
def hosting(cluster, model, folder, *settings, **options):
    with cluster.running(model_worker(cluster, model, folder, *settings, **options)) as worker:
        yield Hosted(cluster, model, folder, worker)


def transformers_greedy(model, processor, outcome, **options):
    """What transformers generates from the prompt and media of the outcome's first request."""
    import torch

    media = {
        "audio": [samples for samples, _ in outcome.media("audio")],
        "images": outcome.media("image"),
        "videos": outcome.media("video"),
    }
    text = processor.tokenizer.decode(outcome.requests[0].prompt["prompt_token_ids"])
    media = {name: items for name, items in media.items() if items}
    flags = outcome.requests[0].prompt["mm_processor_kwargs"]
    inputs = processor(text=[text], **media, **flags, **options, return_tensors="pt")
    count = len(outcome.completions[0].token_ids)
    with torch.no_grad():
        output = model.generate(**inputs, **flags, max_new_tokens=count, do_sample=False)
    return output[0, inputs["input_ids"].shape[1] :].tolist()

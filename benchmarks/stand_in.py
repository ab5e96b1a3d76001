"""A stand-in for Whisper on a GPU, inside real vLLM: it answers at a set rate, with no model.

vLLM loads `StandInWorker` in place of its own worker, so its front end, scheduler and messages are
the real ones.
"""

import math
import os
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.outputs import LogprobsLists, ModelRunnerOutput
from vllm.v1.worker.cpu_worker import CPUWorker

from omnispool_worker.engine.whisper_tokens import TIME_STEP_SECONDS, WhisperTokens

ITERATIONS_A_SECOND = float(os.environ.get("OMNISPOOL_BENCH_STEPS", 60))
REQUESTS_A_SECOND = float(os.environ.get("OMNISPOOL_BENCH_REQUESTS", 15))

# Each sentence takes about five seconds to say. They differ enough not to be taken for a loop.
_SENTENCES = [
    " The ferry leaves the old harbour at nine every morning, whatever the weather.",
    " Nobody could say where her grandfather had kept his maps of those islands.",
    " A cold wind was blowing through empty squares long before anyone woke up.",
    " Please bring both signed copies with you when we meet again on Thursday.",
    " My youngest brother plays jazz on a borrowed cello, and does it rather well.",
    " We painted their kitchen bright yellow just as the first snow began to fall.",
]
_SENTENCE_SECONDS = 5
_CHOICES = 9


@dataclass
class _Answer:
    tokens: list[int]
    sent: int = 0


class StandInWorker(CPUWorker):
    def load_model(self, *args: Any, **kwargs: Any) -> None:
        super().load_model(*args, **kwargs)  # vLLM needs the model to know the shape of the cache
        tokenizer = cached_tokenizer_from_config(self.model_config)
        self._tokens = WhisperTokens.of(tokenizer)
        self._sentences = [tokenizer.encode(text, add_special_tokens=False) for text in _SENTENCES]
        self._answers: dict[str, _Answer] = {}
        self._iteration_ends = 0.0

    def execute_model(self, scheduler_output: Any) -> ModelRunnerOutput:
        for name in scheduler_output.finished_req_ids:
            self._answers.pop(name, None)
        for request in scheduler_output.scheduled_new_reqs:
            self._answers[request.req_id] = self._answer(request.sampling_params.extra_args)
        names = list(scheduler_output.num_scheduled_tokens)
        if names:
            self._sleep_an_iteration(len(scheduler_output.scheduled_new_reqs))
        chosen = [self._next_token(self._answers[name]) for name in names]
        # The runners-up are text, so that the first token leaves no doubt about the language.
        ids = np.tile(np.arange(_CHOICES, dtype=np.int32), (len(names), 1))
        ids[:, 0] = ids[:, 1] = chosen
        logprobs = np.full(ids.shape, -9, np.float32)
        logprobs[:, :2] = -0.01
        return ModelRunnerOutput(
            req_ids=names,
            req_id_to_index={name: index for index, name in enumerate(names)},
            sampled_token_ids=[[token] for token in chosen],
            logprobs=LogprobsLists(ids, logprobs, np.ones(len(names), np.int64)),
        )

    def _sleep_an_iteration(self, new_requests: int) -> None:
        """Sleeps for one iteration of the engine, which is longer if it starts new requests."""
        seconds = max(1 / ITERATIONS_A_SECOND, new_requests / REQUESTS_A_SECOND)
        # A GPU gets its next iteration while it runs one, so a host may be one late at no cost.
        self._iteration_ends = max(self._iteration_ends, time.monotonic() - seconds) + seconds
        time.sleep(max(0, self._iteration_ends - time.monotonic()))

    def _answer(self, options: dict[str, Any]) -> _Answer:
        tokens = self._tokens
        end = min(options["speech_until"] + round(1 / TIME_STEP_SECONDS), tokens.times[-1])
        # Round up, since the worker takes a clip with too few words for one with skipped speech.
        count = math.ceil((end - tokens.first_time) * TIME_STEP_SECONDS / _SENTENCE_SECONDS)
        times = np.linspace(tokens.first_time, end, count + 1).astype(int).tolist()
        said = [tokens.languages[0], options["task"]]
        if not options["timed"]:
            said.append(tokens.no_times)
        for start, sentence, stop in zip(times, self._sentences, times[1:], strict=False):
            said += [start, *sentence, stop] if options["timed"] else sentence
        return _Answer([*said, tokens.end])

    def _next_token(self, answer: _Answer) -> int:
        answer.sent += 1
        return answer.tokens[answer.sent - 1]

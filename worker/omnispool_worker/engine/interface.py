"""What the rest of the worker knows of an engine, whichever library runs the model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol
from uuid import uuid4

import psutil

Finish = Literal["stop", "length", "repetition", "unfinished"]

SOUND_ARGUMENT = "sound"  # the key under which `sound_id` reaches the engine's core
RUNNERS_UP_ARGUMENT = "runners_up"  # tells the core that a request has `top_logprobs`
CANARY = "canary"  # the id prefix of the worker's test requests, which hold no user's data


@dataclass(eq=False)
class SharedPrompt:
    """Marks requests with the same prompt, which is prepared once and, if possible, cached."""

    id: str = field(default_factory=lambda: uuid4().hex)


@dataclass(frozen=True)
class EngineRequest:
    """One prompt and how to sample from it. An engine ignores the fields that it has no use for."""

    prompt: dict[str, Any]  # in a form that only the family and its engine need to know
    max_tokens: int
    temperature: float = 0
    seed: int | None = None
    stop: list[str] = field(default_factory=list)
    stop_token_ids: list[int] = field(default_factory=list)
    json_schema: dict[str, Any] | None = None
    logprobs: bool = False
    first_token_choices: int = 0  # with `logprobs`, how many likeliest first tokens to report
    top_logprobs: int = 0  # how many likeliest tokens ("runners-up") to report at each position
    prompt_logprobs: bool = False  # this bypasses the prefix cache
    detokenize: bool = True
    stop_loops: bool = True
    prompt_tokens: int | None = None  # the family's count; a warning is logged if vLLM's differs
    extra_args: dict[str, Any] | None = None  # for logits processors
    allowed_token_ids: list[int] | None = None
    # The length to which Whisper's sound is padded. The preparer then extracts the features itself.
    padded_samples: int | None = None
    sound_id: str | None = None  # requests with one id have the same sound, and may share work
    shared_prompt: SharedPrompt | None = None
    continuation: tuple[int, ...] = ()  # tokens that follow the prompt, as in a beam search
    adapter: str | None = None
    pools: bool = False  # whether the answer is the prompt's vector, and not tokens
    streams: bool = False  # whether the engine reports tokens as it makes them
    sampling: dict[str, float] = field(default_factory=dict)  # further options, such as `top_p`
    trace: dict[str, str] | None = None  # trace headers that name the parent of the engine's span


@dataclass(frozen=True)
class Completion:
    token_ids: list[int]
    text: str
    finish: Finish
    prompt_tokens: int
    logprobs: list[float] = field(default_factory=list)
    unknown_tokens: int = 0  # ids that the tokenizer lacks, which add nothing to the text
    first_token_logprobs: dict[int, float] = field(default_factory=dict)
    top_logprobs: list[dict[int, float]] = field(default_factory=list)  # includes the chosen token
    prompt_logprobs: list[float] = field(default_factory=list)  # of all tokens but the first
    cached_tokens: int = 0  # prompt tokens that came from the prefix cache
    # Each token's start and end, in seconds into the sound, if the model is a transducer.
    token_times: list[tuple[float, float]] = field(default_factory=list)
    boosted: "Completion | None" = None  # a transducer's answer with the hint's words favoured
    vector: list[float] = field(default_factory=list)  # for a request that `pools`


# A callback that gets the tokens which a streaming request has generated since the last call.
OnDelta = Callable[[Completion], None]


class ToolCallReader(Protocol):
    """Finds calls of tools in a model's output, which includes its special tokens."""

    def read(self, output: str, tools: list[dict[str, Any]]) -> tuple[str, list[tuple[str, str]]]:
        """Returns the text beside the calls, and each call's name and arguments."""

    def may_be_calling(self, unfinished_output: str) -> bool:
        """Says whether a call may have begun."""


@dataclass(frozen=True)
class LoadedModel:
    """Describes the model as the engine has loaded it."""

    revision: str | None
    tokenizer: Any
    config: Any
    context_tokens: int
    batch_size: int
    device: str
    encoder_tokens: int = 0  # the most tokens of media that one request may hold
    items_per_prompt: dict[str, int] = field(default_factory=dict)
    vllm_model_config: Any = None
    end_token_ids: frozenset[int] = frozenset()  # the stop tokens that the model's files list
    gives_times: bool = True  # false for fine-tuned weights that cannot produce timestamps
    padding_seconds: float = 30
    batches_slow_each_request: bool = False  # true on a CPU, where a batch shares a few cores
    tool_calls: ToolCallReader | None = None  # set only in job processes, if the model calls tools


@dataclass
class EngineStats:
    iterations: int = 0  # if this stops rising while requests run, the watchdog suspects a hang
    kv_cache_usage: float = 0
    largest_batch: int = 0
    preemptions: int = 0  # requests that lost their place in a full cache, and began again


class EngineDied(Exception):
    """The engine crashed or hung before it answered the request."""


class Preparer(Protocol):
    """Does a request's costly preparation, such as extracting features.

    A preparer is pickled and sent to each job process, which spreads that work over the cores.
    """

    model: LoadedModel

    async def prepare(self, request: EngineRequest) -> Any:
        """Returns the request as its engine takes it, in a form that can be pickled."""


class Engine(Protocol):
    """Runs one model, and batches the requests of many jobs."""

    model: LoadedModel
    processes: set[psutil.Process]  # the watchdog does not count their waits for a CPU as a hang

    @property
    def preparer(self) -> Preparer:
        """The preparer whose output `generate` takes."""

    @property
    def dead(self) -> bool:
        """Says whether the engine can take no more requests."""

    def stats(self) -> EngineStats:
        """Returns the engine's current figures, for the watchdog and the metrics."""

    async def generate(
        self, prepared: Any, request_id: str, on_delta: OnDelta | None = None
    ) -> Completion:
        """Runs one prepared request. Cancelling this aborts the request in the engine."""

    def shutdown(self) -> None:
        """Returns once none of the engine's processes is left."""

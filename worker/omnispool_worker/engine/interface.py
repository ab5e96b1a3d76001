"""What the rest of the worker knows of an engine, whichever library runs the model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol
from uuid import uuid4

import psutil

Finish = Literal["stop", "length", "repetition", "unfinished"]

# This key of vLLM's `extra_args` carries a request's `sound_id` to the engine's core process.
SOUND_ARGUMENT = "sound"
# This key of vLLM's `extra_args` marks a request that asks for `top_logprobs`.
RUNNERS_UP_ARGUMENT = "runners_up"
# The ids of the worker's own test requests start with this. Such requests hold no user's data.
CANARY = "canary"


@dataclass(eq=False)
class SharedPrompt:
    """Marks requests with the same prompt, which is prepared once and, if possible, cached."""

    id: str = field(default_factory=lambda: uuid4().hex)


@dataclass(frozen=True)
class EngineRequest:
    """One prompt and how to sample from it. An engine ignores the fields that it has no use for."""

    # Only the model family that builds the prompt and the engine that runs it know its keys.
    prompt: dict[str, Any]
    max_tokens: int
    temperature: float = 0
    seed: int | None = None
    stop: list[str] = field(default_factory=list)
    stop_token_ids: list[int] = field(default_factory=list)
    json_schema: dict[str, Any] | None = None
    logprobs: bool = False
    # How many of the likeliest candidates to report for the first output token. Needs `logprobs`.
    first_token_choices: int = 0
    top_logprobs: int = 0  # how many likeliest tokens ("runners-up") to report at each position
    # Asks for the log-probabilities of the prompt's tokens, which bypasses the prefix cache.
    prompt_logprobs: bool = False
    detokenize: bool = True
    stop_loops: bool = True
    # The prompt's length as the model family counted it. A warning is logged if vLLM's differs.
    prompt_tokens: int | None = None
    extra_args: dict[str, Any] | None = None  # for logits processors
    allowed_token_ids: list[int] | None = None
    # For Whisper: the sound is padded to this many samples. If this is set, omnispool computes the
    # log-mel features, in place of vLLM.
    padded_samples: int | None = None
    # Requests with the same `sound_id` have the same sound, so the engine may encode it only once.
    sound_id: str | None = None
    shared_prompt: SharedPrompt | None = None
    # These tokens are appended to the prompt. A beam search passes each beam's output so far.
    continuation: tuple[int, ...] = ()
    adapter: str | None = None
    # True for an embedding request, which returns a vector and generates no tokens.
    pools: bool = False
    streams: bool = False  # whether the engine reports tokens as it makes them
    sampling: dict[str, float] = field(default_factory=dict)  # further options, such as `top_p`
    # These tracing headers make the engine's span a child of the caller's span.
    trace: dict[str, str] | None = None


@dataclass(frozen=True)
class Completion:
    token_ids: list[int]
    text: str
    finish: Finish
    prompt_tokens: int
    logprobs: list[float] = field(default_factory=list)
    # How many output token ids the tokenizer does not know. They add nothing to `text`.
    unknown_tokens: int = 0
    first_token_logprobs: dict[int, float] = field(default_factory=dict)
    # For each output position, the log-probabilities of the likeliest tokens and the chosen one.
    top_logprobs: list[dict[int, float]] = field(default_factory=list)
    # The log-probability of each token of the prompt, except the first.
    prompt_logprobs: list[float] = field(default_factory=list)
    cached_tokens: int = 0  # prompt tokens that came from the prefix cache
    # Each token's start and end, in seconds into the sound, if the model is a transducer.
    token_times: list[tuple[float, float]] = field(default_factory=list)
    # A transducer's second transcript of the same sound, which favours the words of the job's hint.
    boosted: "Completion | None" = None
    # The embedding, if the request set `pools`.
    vector: list[float] = field(default_factory=list)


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
    # True if a request takes longer in a larger batch, as on a CPU, where it shares a few cores.
    batches_slow_each_request: bool = False
    # Parses tool calls from the output. It is set only in job processes, for a model with tools.
    tool_calls: ToolCallReader | None = None


@dataclass
class EngineStats:
    iterations: int = 0  # if this stops rising while requests run, the watchdog suspects a hang
    kv_cache_usage: float = 0
    largest_batch: int = 0
    # How many times a request was evicted from a full KV cache and had to be computed again.
    preemptions: int = 0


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
    # The engine's processes. The watchdog checks them, to tell a hang from a wait for a busy CPU.
    processes: set[psutil.Process]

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

"""What the rest of the worker knows of an engine. Nothing here imports vLLM."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

Finish = Literal["stop", "length", "repetition"]

SOUND_ARGUMENT = "sound"  # among a request's extra arguments
CANARY = "canary"  # how the id of each request that belongs to no job begins


@dataclass(frozen=True)
class EngineRequest:
    """Holds one prompt and how to sample from it."""

    prompt: dict[str, Any]  # in vLLM's own form
    max_tokens: int
    temperature: float = 0
    seed: int | None = None
    stop: list[str] = field(default_factory=list)
    stop_token_ids: list[int] = field(default_factory=list)
    json_schema: dict[str, Any] | None = None
    logprobs: bool = False
    first_token_choices: int = 0  # how many of the likeliest to report, with `logprobs`
    prompt_logprobs: bool = False  # vLLM then reads the whole prompt, whatever it has cached
    detokenize: bool = True
    stop_loops: bool = True
    prompt_tokens: int | None = None  # as we counted them
    extra_args: dict[str, Any] | None = None  # for logits processors
    allowed_token_ids: list[int] | None = None
    # For Whisper: how long to pad the sound to. We then extract its features, in place of vLLM.
    padded_samples: int | None = None
    sound_id: str | None = None  # requests with one id have the same sound, and may share work
    sampling: dict[str, float] = field(default_factory=dict)  # more of vLLM's, such as `top_p`
    trace: dict[str, str] | None = None  # the headers of the span that vLLM's own descends from


@dataclass(frozen=True)
class Completion:
    """Holds the engine's output for one request."""

    token_ids: list[int]
    text: str
    finish: Finish
    prompt_tokens: int
    logprobs: list[float] = field(default_factory=list)
    unknown_tokens: int = 0  # ids that the tokenizer lacks, which add nothing to the text
    first_token_logprobs: dict[int, float] = field(default_factory=dict)
    prompt_logprobs: list[float] = field(default_factory=list)  # of all tokens but the first
    cached_tokens: int = 0  # of the prompt, which the engine had read for an earlier request


@dataclass(frozen=True)
class LoadedModel:
    """Describes the model as the engine has loaded it."""

    revision: str | None
    tokenizer: Any
    config: Any
    context_tokens: int
    batch_size: int
    device: str
    encoder_tokens: int = 0  # the most media that one request may hold
    items_per_prompt: dict[str, int] = field(default_factory=dict)
    vllm_model_config: Any = None
    gives_times: bool = True  # false for weights that have lost their architecture's timestamps
    padding_seconds: float = 30
    batches_slow_each_request: bool = False  # as on a CPU, where they share the same few cores


@dataclass
class EngineStats:
    """Holds the engine's running figures."""

    steps: int = 0  # rises as long as the engine is getting anywhere
    kv_cache_usage: float = 0
    largest_batch: int = 0
    preemptions: int = 0  # requests that lost their place in a full cache, and began again


class EngineDied(Exception):
    """Means that the engine crashed or hung before the request was answered."""


class Preparer(Protocol):
    """Does the costly part of a request. It is pickled, to work in each job process."""

    model: LoadedModel

    async def prepare(self, request: EngineRequest) -> Any:
        """Returns the request as its engine takes it, in a form that can be pickled."""


class Engine(Protocol):
    """This is what runs a model: vLLM, or in tests a scripted one."""

    model: LoadedModel

    @property
    def preparer(self) -> Preparer:
        """Gives what prepares this engine's requests."""

    @property
    def dead(self) -> bool:
        """Says whether the engine can take no more requests."""

    def stats(self) -> EngineStats:
        """Returns the engine's running figures."""

    async def generate(self, prepared: Any, request_id: str) -> Completion:
        """Runs one prepared request. Cancelling this aborts the request in the engine."""

    def shutdown(self) -> None:
        """Returns once none of the engine's processes is left."""

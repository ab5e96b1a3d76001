"""The messages between a worker's main process and Parakeet's process."""

from dataclasses import dataclass
from typing import NamedTuple

from omnispool_worker.engine.parakeet.features import LogMel
from omnispool_worker.media.audio.mixing import Samples
from omnispool_worker.media.decoder.wire_format import format_with_arrays

# The most frames that the encoder outputs for one request. That is 32 s: a window with its margins.
MAX_FRAMES = 400


class Boost(NamedTuple):
    """A token that spells a part of a hinted term, and the bonus that is added to its logit.

    The hint's terms form a state machine, in which this token leads from `source` to `target`. The
    bonus applies only if the latest tokens have reached `source`. Every term starts at state 0.
    """

    token: int
    bonus: float
    source: int
    target: int


class Token(NamedTuple):
    id: int
    logprob: float
    # The index of the encoder's output frame at which the token was emitted.
    frame: int
    duration: int  # in encoder frames


@dataclass(frozen=True)
class Load:
    folder: str
    precision: str
    batch_sizes: dict[str, int]  # by device


@dataclass(frozen=True)
class Loaded:
    device: str
    precision: str
    batch_size: int
    log_mel: LogMel
    frame_seconds: float  # the length of one frame of the encoder's output


@dataclass(frozen=True)
class LoadFailed:
    reason: str


@dataclass(frozen=True)
class Transcribe:
    request_id: str
    features: Samples  # (frame, band)
    boosts: list[Boost]


@dataclass(frozen=True)
class Cancel:
    request_id: str


@dataclass(frozen=True)
class Transcribed:
    plain: list[Token]
    # The tokens of a second decoding that favours the hint's terms. None if there are no boosts.
    boosted: list[Token] | None


@dataclass(frozen=True)
class Iteration:
    """Reports a pass of the encoder or the decoder, with the tokens of the requests that ended."""

    batch: int
    finished: dict[str, Transcribed]


PARAKEET_MESSAGES = format_with_arrays(Load, Loaded, LoadFailed, Transcribe, Cancel, Iteration)

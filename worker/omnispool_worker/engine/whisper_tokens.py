"""The layout of Whisper's vocabulary, and which token may follow which."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omnispool.errors import SetupError

TIME_STEP_SECONDS = 0.02
_TIME_TOKENS = 1501  # one for each time from 0.00 s to 30.00 s
_LATEST_FIRST_TIME = 50

# What `allowed_next` needs to know of a request. Whisper's output is a language, a task, and then
# either any number of (time, text…, later time) or "no times" and text.
DECODING_STATE = np.dtype(
    [
        # How many tokens have been generated. English-only models write no language or task token,
        # so their count starts at AT_OPENING.
        ("position", np.int64),
        ("last", np.int64),
        ("before_last", np.int64),
        ("latest_time", np.int64),
        ("task", np.int64),
        ("timed", np.bool_),
        ("speech_until", np.int64),
    ]
)
AT_LANGUAGE, AT_TASK, AT_OPENING = 0, 1, 2


@dataclass(frozen=True)
class WhisperTokens:
    """Whisper's token ids, in order: text, `end`, `start`, languages, six control tokens, times.

    Tokens that a fine-tuned model has added come after the times, and count as text.
    """

    start: int
    first_time: int

    @classmethod
    def of(cls, tokenizer: Any) -> "WhisperTokens":
        """Finds the layout by the tokens' names, since added tokens change its size."""
        names = ["<|startoftranscript|>", "<|notimestamps|>", "<|endoftext|>", "<|translate|>"]
        start, no_times, *others = tokenizer.convert_tokens_to_ids(names)
        if None not in (start, no_times):
            tokens = cls(start, no_times + 1)
            if others == [tokens.end, tokens.translate]:
                return tokens
        raise SetupError(
            "This model's control tokens are not in Whisper's order. Give its entry "
            '`family = "speech"`.'
        )

    @property
    def end(self) -> int:
        return self.start - 1

    @property
    def languages(self) -> range:
        return range(self.start + 1, self.translate)

    @property
    def translate(self) -> int:
        return self.first_time - 6

    @property
    def transcribe(self) -> int:
        return self.first_time - 5

    @property
    def previous_text(self) -> int:
        """The token that introduces the preceding transcript in a prompt, where a hint goes."""
        return self.first_time - 3

    @property
    def no_speech(self) -> int:
        """The token that stands in place of a language when nobody speaks."""
        return self.first_time - 2

    @property
    def no_times(self) -> int:
        return self.first_time - 1

    @property
    def times(self) -> range:
        return range(self.first_time, self.first_time + _TIME_TOKENS)

    def advance(self, states: NDArray[Any], rows: NDArray[Any], tokens: NDArray[Any]) -> None:
        """Updates these rows of `DECODING_STATE` with one new token each."""
        states["position"][rows] += 1
        states["before_last"][rows] = states["last"][rows]
        states["last"][rows] = tokens
        times = np.where(tokens < self.times.stop, tokens, 0)
        states["latest_time"][rows] = np.maximum(states["latest_time"][rows], times)

    def allowed_next(self, states: NDArray[Any]) -> NDArray[np.int64]:
        """Returns, for each state, the bounds of two half-open ranges of ids that may follow."""
        position, last, timed = states["position"], states["last"], states["timed"]
        end, times = self.end, self.times
        after_time, after_two_times = (
            (times.start <= token) & (token < times.stop) for token in (last, states["before_last"])
        )
        is_first_segment = position == AT_OPENING + 1
        # After opening a segment late in a window, Whisper often stops, expecting the next window
        # to cover that speech. Our windows are cut in pauses and the next does not go back, so ban
        # the end token while speech remains, which saves a retry.
        must_go_on = ~is_first_segment & (last < states["speech_until"])
        opened = np.maximum(states["latest_time"], times.start)
        cases: list[tuple[Any, tuple[Any, ...]]] = [
            (position == AT_LANGUAGE, (self.languages.start, self.languages.stop, 0, 0)),
            (position == AT_TASK, (states["task"], states["task"] + 1, 0, 0)),
            ((position == AT_OPENING) & ~timed, (self.no_times, self.no_times + 1, 0, 0)),
            (position == AT_OPENING, (times.start, times.start + _LATEST_FIRST_TIME + 1, 0, 0)),
            (~timed, (0, end + 1, 0, 0)),
            (~after_time, (0, end + 1, opened + 1, times.stop)),  # within a segment
            # A segment has just been closed.
            (~after_two_times & ~is_first_segment, (end, end + 1, last, times.stop)),
            # A segment has just been opened.
            (after_time, (0, end + 1 - must_go_on, 0, 0)),
        ]
        bounds = np.empty((len(states), 4), np.int64)
        for applies, values in reversed(cases):
            for column, value in enumerate(values):
                np.copyto(bounds[:, column], value, where=applies)
        return bounds

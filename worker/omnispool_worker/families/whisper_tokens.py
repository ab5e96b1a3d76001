"""The layout of Whisper's vocabulary, and which token may follow which."""

from dataclasses import dataclass
from typing import Any

TIME_STEP_SECONDS = 0.02
_TIME_TOKENS = 1501  # 0.00 to 30.00
_LATEST_FIRST_TIME = 50


@dataclass(frozen=True)
class WhisperTokens:
    """Locates the ids: text, `end`, `start`, the languages, six control tokens, then the times."""

    start: int
    first_time: int

    @classmethod
    def of(cls, config: Any) -> "WhisperTokens":
        """Derives the layout from a model's configuration."""
        return cls(config.decoder_start_token_id, config.vocab_size - _TIME_TOKENS)

    @property
    def end(self) -> int:
        """Gives the id that ends a transcript."""
        return self.start - 1

    @property
    def languages(self) -> range:
        """Gives the ids that name languages."""
        return range(self.start + 1, self.translate)

    @property
    def translate(self) -> int:
        """Gives the id that asks for English."""
        return self.first_time - 6

    @property
    def transcribe(self) -> int:
        """Gives the id that asks for the spoken language."""
        return self.first_time - 5

    @property
    def previous_text(self) -> int:
        """Gives the id that marks a hint."""
        return self.first_time - 3

    @property
    def no_speech(self) -> int:
        """Gives the id that stands in place of a language where nobody speaks."""
        return self.first_time - 2

    def allowed_next(
        self, tokens: list[int], task: int, speech_until: int = 0
    ) -> tuple[int, int, int, int]:
        """Returns two half-open ranges of ids that may follow `tokens`, which begin with `start`.

        The grammar: start, language, task, then any number of (time, text…, later time), end.
        """
        if len(tokens) == 1:
            return self.languages.start, self.languages.stop, 0, 0
        if len(tokens) == 2:
            return task, task + 1, 0, 0
        if len(tokens) == 3:
            return self.first_time, self.first_time + _LATEST_FIRST_TIME + 1, 0, 0
        after_times = self.first_time + _TIME_TOKENS
        if tokens[-1] < self.first_time:  # within a segment
            opened = max(*tokens, self.first_time)
            return 0, self.end + 1, opened + 1, after_times
        if tokens[-2] < self.end:  # a segment has just closed
            return self.end, self.end + 1, tokens[-1], after_times
        # Having opened a segment late in a window, Whisper often stops and leaves it for the next
        # one. Ours end in pauses, so it is made to go on, which spares a second encoder pass.
        must_go_on = len(tokens) > 4 and tokens[-1] < speech_until
        return 0, self.end if must_go_on else self.end + 1, 0, 0

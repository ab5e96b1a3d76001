"""Takes one person's voiceprint from a job's input, without transcribing it."""

import asyncio
import base64
from contextlib import aclosing

import numpy as np

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.requests import Enrolment
from omnispool.schemas.results import Result, Turn
from omnispool_worker.helper_models.messages import Diarization, SettleSpeakers
from omnispool_worker.media.audio.speech import DecodeSpeech, SpeechWindow
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.transcription.speakers import find_window_voices
from omnispool_worker.pipeline.voices.voiceprints import voiceprints_of

_LEAST_SECONDS = 3
# Enrolment fails unless one person speaks at least this share of the file's speech.
_LEAST_SHARE = 0.75


async def enrol(attempt: Attempt, enrolment: Enrolment) -> Result:
    """Returns a result whose `parsed` field is the voiceprint."""
    name, is_split = attempt.input_name(0), enrolment.channel is not None
    command = DecodeSpeech(
        name, attempt.limits, attempt.spec.audio_track, is_split, wanted=attempt.wanted
    )
    async with aclosing(attempt.budgets.decode(command, attempt.sources[0])) as messages:
        windows = [
            await find_window_voices(attempt, message.window)
            async for message in messages
            if isinstance(message, SpeechWindow) and message.channel == enrolment.channel
        ]
    entry = (await attempt.model_helpers.weights("embedding")).entry
    if enrolment.spans is None:
        spans = await _turns_in(attempt, windows, entry.same_voice_distance)
    else:
        spans = [(start, end, 0) for start, end in enrolment.spans]
    turns = [Turn(start=start, end=end, speaker=str(who)) for start, end, who in spans]
    voices = (await asyncio.to_thread(voiceprints_of, windows, turns, entry)).values()
    main = max(voices, key=lambda voice: voice.seconds, default=None)
    if main is None or main.seconds < _LEAST_SECONDS:
        problem = f"has less than {_LEAST_SECONDS} s of that voice alone. 20 s or more are best."
    elif main.seconds < _LEAST_SHARE * sum(voice.seconds for voice in voices):
        problem = "has several voices. Transcribe it with `speakers`, and enrol one from that job."
    else:
        return Result(text="", duration=0, inputs=[], parsed=main.model_dump())
    raise PermanentFault(Code.UNUSABLE_VOICE, f"{name} {problem}")


async def _turns_in(
    attempt: Attempt, windows: list[str], distance: float
) -> list[tuple[float, float, int]]:
    no_words = np.empty((0, 2), np.int64), np.empty(0, np.int64)
    command = SettleSpeakers(list(map(base64.b64decode, windows)), *no_words, distance, None, None)
    found: Diarization = await attempt.ask_model_helper("speakers", command)
    return found.turns

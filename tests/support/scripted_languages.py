"""A scripted worker to which a window with a high tone is Japanese, and any other English.

Like a real one, it writes nothing for a language that its entry lacks. It obeys the vote on the
language blindly, so that a wrong vote shows in the result.
"""

import sys
from dataclasses import replace

from omnispool.jobs.model_choice import knows
from omnispool.schemas.results import Notice, WarningCode
from omnispool_worker.pipeline.transcription import task, window_task
from tests.support import scripted

JAPANESE_HERTZ = 3000


async def transcribe_window(attempt, vote, index, speech, memory):
    window = await window_task.transcribe_window(attempt, vote, index, speech, memory)
    pitches = [int(word) for each in window.segments for word in each.text.split()[::2]]
    spoken = "ja" if max(pitches, default=0) >= JAPANESE_HERTZ else "en"
    is_known = knows(attempt.entry, [spoken])
    vote.cast(index, {spoken: 1} if is_known else {}, window.voiced_seconds)
    if is_known:
        window.language = await vote.winner() or spoken
    else:
        window.segments, window.unsupported_language = [], spoken
        window.notices.append(Notice(code=WarningCode.OTHER_LANGUAGE, message="It is Japanese."))
    return window


class TwoLanguageFamily(scripted.ScriptedFamily):
    def __init__(self, model):
        super().__init__(model)
        task.transcribe_window = transcribe_window  # each job process makes a family


class RevisedEngine(scripted.ScriptedEngine):
    def __init__(self):
        super().__init__()
        self.model = replace(self.model, revision=f"of {sys.argv[1]}")


if __name__ == "__main__":
    scripted.main(TwoLanguageFamily, RevisedEngine)

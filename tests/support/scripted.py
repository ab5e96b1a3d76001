"""A worker whose engine follows a script, for tests that cannot wait for a model to load.

Its transcript names the loudest frequency in each window, so a result shows which input it came
from. A job's `hint` is the script: {"sleep": seconds}, {"crash": true}, {"hang": true}, and so on.
"""

import asyncio
import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np

from omnispool.errors import Code, PermanentFault, TransientFault
from omnispool.models.catalogue import load_catalogue
from omnispool.runtime.logs import configure_logs
from omnispool.settings import load_settings
from omnispool_worker.engine.interface import (
    Completion,
    EngineDied,
    EngineRequest,
    EngineStats,
    LoadedModel,
)
from omnispool_worker.families.base import Family, Span, Transcription
from omnispool_worker.lifecycle import Worker
from omnispool_worker.media.audio.windows import runs


def script(**steps):
    """A job's fields. Tones are not speech, so voice detection is off."""
    return {"hint": json.dumps(steps), "voice_detection": False}


def _heard(steps):
    """With `each_tone`, every tone between silences is named, so a lost or cut one shows."""
    sound = steps["audio"]
    starts = [0]
    if steps.get("each_tone"):
        loud = np.abs(sound[: len(sound) // 160 * 160]).reshape(-1, 160).max(axis=1) > 0.05
        starts = [160 * start for start, end in runs(loud) if end - start > 10]
    seconds = [sound[start : start + 16_000] for start in starts]
    pitches = [np.abs(np.fft.rfft(each)).argmax() * 16_000 / len(each) for each in seconds]
    words = " ".join(f"{round(pitch / 2) * 2} Hz" for pitch in pitches)
    # Another attempt then words a window differently, as a model in another batch may.
    return f"{words} {uuid4().hex[:4]}x" if steps.get("vary") else words


class ScriptedFamily(Family):
    def transcription(self, audio, spec, language):
        steps = json.loads(spec.hint) if (spec.hint or "").startswith("{") else {}
        return EngineRequest({"audio": audio, **steps}, max_tokens=100)

    def read_transcription(self, completion):
        return Transcription([Span(0, None, completion.text)])

    def text_of(self, token_ids):
        return "x" * 10_000 * len(token_ids)  # its one token stands for the whole answer


@dataclass
class ScriptedPreparer:
    model: LoadedModel

    async def prepare(self, request):
        return request


class ScriptedEngine:
    def __init__(self):
        batch_size = int(os.environ.get("OMNISPOOL_SCRIPTED_BATCH", 8))
        self.model = LoadedModel("scripted", None, None, 448, batch_size, device="cpu")
        while not Path(os.environ.get("OMNISPOOL_SCRIPTED_LOADS_UNTIL", "/")).exists():
            time.sleep(0.05)
        self.dead = self._hanging = False
        self._stats, self.processes = EngineStats(), set()

    @property
    def preparer(self):
        return ScriptedPreparer(self.model)

    def stats(self):
        return self._stats

    def shutdown(self):
        self.dead = True

    async def generate(self, request, request_id, on_delta=None):
        steps = request.prompt
        self._note(steps, "start")
        self._hanging |= steps.get("hang", False)
        remaining, heard = steps.get("sleep", 0), _heard(steps)
        hertz, gate = steps.get("hold", (None, None))  # that tone waits until this file exists
        try:
            while (
                remaining > 0 or self._hanging or (f"{hertz} " in heard and not Path(gate).exists())
            ):
                await asyncio.sleep(0.02)
                remaining -= 0.02
                self._stats.iterations += not self._hanging
        except asyncio.CancelledError:
            self._note(steps, "abort")
            raise
        self.dead |= steps.get("crash", False)
        if "crash_if" in steps and Path(steps["crash_if"]).exists():
            Path(steps["crash_if"]).unlink()
            self.dead = True
        if self.dead:
            raise EngineDied
        if "fail_until" in steps and not Path(steps["fail_until"]).exists():
            raise TransientFault(Code.ENGINE_ERROR, "As scripted.")
        hertz, gate = steps.get("refuse", (None, None))
        if f"{hertz} " in heard and not Path(gate).exists():
            raise PermanentFault(Code.ENGINE_ERROR, "As scripted.")
        if "raise" in steps:
            raise ValueError(steps["raise"])
        self._stats.iterations += 1
        self._note(steps, "end")
        return Completion([1], steps.get("say", heard), "stop", 1, [-0.25])

    def _note(self, steps, event):
        if "log" in steps:
            with Path(steps["log"]).open("a") as log:
                print(event + steps.get("tag", ""), file=log)


def main(family=ScriptedFamily, engine=ScriptedEngine):
    settings = load_settings()
    configure_logs(settings.log_level)
    Worker(settings, load_catalogue(settings.catalogue)[sys.argv[1]], family, engine).run()


if __name__ == "__main__":
    main()

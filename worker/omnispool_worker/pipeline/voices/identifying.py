"""Applies a job's `identify`, which gives speakers the names of known voices.

A wrong name is worse than none, so a speaker whose match is in doubt is not given one.
"""

import asyncio

from omnispool.models.catalogue import HelperEntry
from omnispool.schemas.results import Notice, Result, WarningCode
from omnispool.transcripts.speakers import rename_speakers
from omnispool.voiceprints import Voiceprint
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.transcription.speakers import letters
from omnispool_worker.pipeline.voices.voiceprints import name_of_model, voiceprints_of

_LEAST_SECONDS = 2
# A speaker is named only if the closest known voice beats the next by this much in similarity.
_LEAST_LEAD = 0.02


def best_match(heard: Voiceprint, known: dict[str, Voiceprint], entry: HelperEntry) -> str | None:
    if not (known and entry.known_voice_likeness) or heard.seconds < _LEAST_SECONDS:
        return None
    ranked = sorted(((heard.likeness_to(each), name) for name, each in known.items()), reverse=True)
    (best, name), (second, _), *_ = [*ranked, (-1, "")]
    wideband, narrowband = entry.known_voice_likeness
    least = narrowband if heard.is_narrowband or known[name].is_narrowband else wideband
    return name if best >= least and best - second >= _LEAST_LEAD else None


async def name_known_voices(attempt: Attempt, result: Result, windows: list[str]) -> None:
    entry, wanted = (await attempt.model_helpers.weights("embedding")).entry, attempt.spec.identify
    voices = await attempt.work.load_voices()
    asked = [name for name in voices if wanted is True or name in (wanted or ())]
    known = {name: voices[name] for name in asked if voices[name].model == name_of_model(entry)}
    if others := [name for name in asked if name not in known]:
        _warn(
            result, f"Another model made the voices of {', '.join(others[:20])}. Enrol them again."
        )
    if entry.known_voice_likeness is None:
        _warn(result, f"The helper model {entry.name} has no `known_voice_likeness`.")

    def rename() -> None:
        heard = voiceprints_of(windows, result.turns or [], entry)
        names = {old: new for old, each in heard.items() if (new := best_match(each, known, entry))}
        # If an unidentified speaker's label equals the name of a voice that was identified, give
        # that speaker an unused letter.
        taken = {*names.values(), *(speaker.name for speaker in result.speakers or [])}
        free = (letter for letter in letters() if letter not in taken)
        for speaker in result.speakers or []:
            if speaker.name not in names and speaker.name in names.values():
                names[speaker.name] = next(free)
        rename_speakers(result, names)

    await asyncio.to_thread(rename)


def _warn(result: Result, cause: str) -> None:
    message = f"Some known voices were not looked for. {cause}"
    result.warnings.append(Notice(code=WarningCode.VOICE_NOT_COMPARED, message=message))

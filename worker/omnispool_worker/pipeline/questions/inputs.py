"""Inspects the inputs of a question, and decodes them into scenes."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.jobs.model_advice import advice_on_models
from omnispool.jobs.model_choice import models_that_suit
from omnispool.schemas.results import Notice, WarningCode
from omnispool_worker.families.chat import ChatFamily
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.decoder.messages import DecoderCommand, DecodingReport
from omnispool_worker.media.decoder.pool import Source
from omnispool_worker.media.shots.finder import FoundShot
from omnispool_worker.media.stretches import Splitting, Stretch
from omnispool_worker.media.time_range import TimeRange
from omnispool_worker.media.video.scenes import DecodeScenes, InspectMedia, MediaInfo, Scene
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.questions.media_fitting import (
    ScenePlan,
    pixels_for,
)
from omnispool_worker.pipeline.shots.collector import ShotCollector, shot_options
from omnispool_worker.pipeline.shots.timeline import ShotsOfARange
from omnispool_worker.pipeline.task_output import check_range_was_inside

# No model takes this much media in one request, so a file is not measured beyond it.
_HORIZON_SECONDS = 3600


@dataclass
class OpenInput:
    """One input of a question. `finished` is set once it has been decoded to its end."""

    name: MediaName
    source: Source
    info: MediaInfo
    notices: list[Notice]
    finished: DecodingReport | None = None
    # The video's shots, if they were detected while the input was decoded for the question.
    shots: ShotsOfARange | None = None


async def inspect_input(
    attempt: Attempt, family: ChatFamily, name: MediaName, source: Source
) -> OpenInput:
    """Finds which of the input's audio and pictures the model can take.

    Anything that the model cannot take gets a warning. If nothing is left, the job fails.
    """
    model, modalities = attempt.entry.name, attempt.entry.modalities
    horizon = family.max_scene_seconds + 1 if len(attempt.spec.inputs) == 1 else _HORIZON_SECONDS
    wants_picture = "video" in modalities or "image" in modalities
    # A recording that was split is already known to be long, so only its start is inspected.
    is_split = attempt.known_stretch is not None
    wanted = TimeRange(end=1) if is_split else attempt.wanted
    track = attempt.spec.audio_track
    command = InspectMedia(name, attempt.limits, track, wants_picture, horizon, wanted)
    async with aclosing(attempt.budgets.decode(command, source)) as messages:
        (info,) = [message async for message in messages]
    info = replace(info, longer=info.longer or is_split)
    notices = []
    if info.track is not None and "audio" not in modalities:
        info = replace(info, track=None)
        message = f"{model} takes no audio, so the sound of {name} was not heard."
        notices.append(Notice(code=WarningCode.SOUND_NOT_HEARD, message=message))
    if info.kind != "audio" and info.kind not in modalities:
        info = replace(info, shape=None)
        message = f"{model} takes no {info.kind}, so the picture of {name} was not seen."
        notices.append(Notice(code=WarningCode.PICTURE_NOT_SEEN, message=message))
    if info.track is None and info.shape is None:
        message = f"{name} ({info.kind}) has nothing that {model} takes: {', '.join(modalities)}."
        advice = await _advice_on_kind(attempt, info.kind)
        raise PermanentFault(Code.UNSUPPORTED_INPUT, f"{message} {advice}")
    return OpenInput(name, source, info, notices)


async def _advice_on_kind(attempt: Attempt, kind: str) -> str:
    spec, (deployed, catalogue) = attempt.spec, await attempt.work.find_models()
    suitable = models_that_suit(spec.task, spec, len(spec.inputs), catalogue)
    able = [entry for entry in suitable if kind in entry.modalities]
    return advice_on_models(able, deployed, f"answer about this {kind}")


async def decode_scenes(
    attempt: Attempt,
    family: ChatFamily,
    item: OpenInput,
    plan: ScenePlan,
    decode: Callable[[DecoderCommand, Source], AsyncGenerator[Any]],
    splitting: Splitting | None = None,
) -> AsyncGenerator[Scene]:
    """Yields the input's scenes. If the decoder splits it, adds a step for each stretch instead."""
    command = DecodeScenes(
        item.name,
        attempt.limits,
        item.info.track,
        pixels_for(item.info, plan.detail),
        family.picture_multiple,
        plan.detail.per_second,
        plan.max_seconds,
        note_other_tracks=attempt.spec.audio_track is None,
        wanted=attempt.wanted,
        splitting=splitting,
        max_pages=plan.max_pages,
        shots=shot_options(attempt) if attempt.spec.shots else None,
    )
    async with ShotCollector(attempt) as shots, aclosing(decode(command, item.source)) as messages:
        async for message in messages:
            if isinstance(message, Stretch):
                await attempt.add_step(message)
            elif isinstance(message, FoundShot):
                await shots.add(message)
            elif isinstance(message, DecodingReport):
                if not attempt.work.step:
                    check_range_was_inside(item.name, message)
                item.finished = message
                if shots.found.pieces:
                    item.shots, shots.found.end = shots.found, message.summary.end
                item.notices += message.notices
            elif message and (message.pictures or message.audio is not None):
                attempt.allow_time_for(message.end - message.start)
                yield message
            del message  # do not keep a large scene alive while waiting for the next

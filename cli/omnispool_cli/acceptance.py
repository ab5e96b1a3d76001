"""The jobs of `omnispool check-model`, which test real weights on inputs with known answers."""

import tempfile
import wave
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from omnispool.client import Client
from omnispool.schemas.jobs import Job
from omnispool.schemas.results import Result
from omnispool_worker.media.audio.mixing import SAMPLE_RATE
from omnispool_worker.samples import (
    COLOURS,
    SPOKEN_WORDS,
    deepened,
    speech_file,
    speech_samples,
)

_WHICH_COLOUR = "What colour is the background?"
_SCHEMA = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "green", "blue"]}},
    "required": ["colour"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Case:
    name: str
    needs: set[str]  # the tasks and modalities that the model must have
    inputs: list[str]
    expected: list[str]  # words that the answer must hold
    fields: dict[str, Any] = field(default_factory=dict)
    holds: Callable[[Result], bool] = lambda _: True  # whatever else must be true of the result


def _starts_at_40_seconds(result: Result) -> bool:
    words = [word for segment in result.segments for word in segment.words or []]
    return 39.9 < words[0].start < words[1].start < 40.8 and words[-1].start > 46


def _has_two_speakers(result: Result) -> bool:
    speakers = [word.speaker for segment in result.segments for word in segment.words or []]
    return len(set(speakers)) == 2 and speakers[len(speakers) // 4] != speakers[-1]


def _asked(name: str, needs: str, inputs: list[str], prompt: str, *words: str, **more: Any) -> Case:
    fields = {"prompt": prompt, "max_tokens": 200, **more}
    return Case(name, {"ask", *needs.split()}, inputs, list(words), fields)


def _about_transcript(name: str, file: str, prompt: str, word: str, **more: Any) -> Case:
    question = {"name": "check", "prompt": prompt, "max_tokens": 200, **more}
    return Case(name, {"text"}, [file], [word], {"questions": [question]})


_BOTH = "Name the colour of the picture, then write down what is said."
CASES = [
    Case("transcribe", {"transcribe"}, ["speech.ogg"], ["good morning", "same way"]),
    Case("transcribe after 40 s", {"transcribe"}, ["late.mkv"], ["good morning", "same way"]),
    Case(
        "word times",
        {"transcribe"},
        ["late.mkv"],
        ["good morning"],
        {"words": True},
        _starts_at_40_seconds,
    ),
    Case(
        "speakers",
        {"transcribe"},
        ["two.wav"],
        ["good morning"],
        {"speakers": True},
        _has_two_speakers,
    ),
    # These cases all expect different answers, so they fail if the engine mixes up batched inputs.
    *(Case(f"the word {w}", {"transcribe"}, [f"{w}.wav"], [w]) for w in SPOKEN_WORDS),
    *(_asked(f"a {name} image", "image", [f"{name}.png"], _WHICH_COLOUR, name) for name in COLOURS),
    _asked("audio", "audio", ["speech.ogg"], "Write down what is said.", "good morning"),
    _asked("two clips", "audio", ["speech.ogg"] * 2, "What is said in both clips?", "morning"),
    _asked("schema", "image", ["red.png"], _WHICH_COLOUR, '"red"', json_schema=_SCHEMA),
    _asked("silent video", "video", ["mute.mkv"], _WHICH_COLOUR, "blue"),
    _asked("short video with sound", "video", ["short.mkv"], _WHICH_COLOUR, "blue"),
    _asked("video with speech", "video audio", ["talk.mkv"], _BOTH, "blue", "good morning"),
    _asked(
        "clip, image and video",
        "audio image video",
        ["speech.ogg", "red.png", "mute.mkv"],
        "Write down what is said, then name the colour of the image and that of the video.",
        *("good morning", "red", "blue"),
    ),
    _about_transcript("a question", "speech.ogg", "Quote the speaker's greeting.", "good morning"),
    _about_transcript(
        "a choice",
        "speech.ogg",
        "In which part of the day does the speaker greet us?",
        '"morning"',
        json_schema={"enum": ["evening", "morning", "night"]},
    ),
    *(
        _about_transcript(f"a transcript with {word}", f"{word}.wav", "What is said?", word)
        for word in SPOKEN_WORDS
    ),
]


def _write_video(path: Path, seconds: float, sound: Path | None = None, delay: float = 0) -> None:
    """Writes a plain blue video. If `sound` is given, it starts `delay` seconds in."""
    picture = np.full((224, 224, 3), COLOURS["blue"], np.uint8)
    with av.open(path, "w") as output:
        video = output.add_stream("mpeg4", rate=4)
        video.width = video.height = len(picture)
        if sound:
            with av.open(sound) as source:
                track = output.add_stream_from_template(source.streams.audio[0])
                for packet in source.demux():
                    if (
                        packet.pts is not None
                        and 0 <= packet.pts * packet.time_base < seconds - delay
                    ):
                        packet.pts = packet.dts = packet.pts + int(delay / packet.time_base)
                        packet.stream = track
                        output.mux(packet)
        for _ in range(round(seconds * 4)):
            output.mux(video.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        output.mux(video.encode(None))


def _write_two_voices(path: Path, speech: Path) -> None:
    """Writes the speech sample, followed by other sentences in a much deeper voice."""
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    with av.open(speech) as source:
        frames = [out for frame in source.decode(audio=0) for out in resampler.resample(frame)]
    other = deepened(np.concatenate([speech_samples(word) for word in SPOKEN_WORDS]))
    sound = np.concatenate([*(frame.to_ndarray()[0] for frame in frames), other]).clip(-1, 1)
    with wave.open(str(path), "wb") as recording:
        recording.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        recording.writeframes((sound * (2**15 - 1)).astype("<i2").tobytes())


def _write_inputs(folder: Path) -> None:
    speech = folder / "speech.ogg"
    speech.write_bytes(files("omnispool_cli").joinpath("sample.ogg").read_bytes())
    for word in SPOKEN_WORDS:
        (folder / f"{word}.wav").write_bytes(speech_file(word))
    _write_two_voices(folder / "two.wav", speech)
    for name, colour in COLOURS.items():
        Image.new("RGB", (448, 336), colour).save(folder / f"{name}.png")
    _write_video(folder / "mute.mkv", 2)
    _write_video(folder / "short.mkv", 1.5, speech)
    _write_video(folder / "talk.mkv", 9, speech)
    _write_video(folder / "late.mkv", 49, speech, delay=40)


def _answer_in(result: Result) -> str:
    if result.answers is None:
        return result.text
    (answer,) = result.answers.values()
    return answer.text or str(answer.error)


def run_cases(client: Client, model: str) -> Iterator[tuple[str, bool, str]]:
    """Yields the name, verdict and answer of each case that the model can do.

    The cases run alone and then all at once, since a batch can crash the engine or mix up requests.
    """
    info = next(info for info in client.models() if info.id == model)
    cases = [case for case in CASES if case.needs <= {*info.tasks, *info.modalities}]
    with tempfile.TemporaryDirectory() as path:
        _write_inputs(Path(path))

        def submit(case: Case) -> Job:
            fields = case.fields if "questions" in case.fields else case.fields | {"model": model}
            return client.submit(*(Path(path, name) for name in case.inputs), **fields)

        def judge(case: Case, job: Job, how: str) -> tuple[str, bool, str]:
            job = client.wait(job.id)
            answer = _answer_in(job.result) if job.result else str(job.error)
            right = all(word in answer.lower() for word in case.expected)
            right = right and job.result is not None and case.holds(job.result)
            # The service hides a crash by retrying the job, so a retry fails the case.
            undisturbed = all(event.type != "requeued" for event in client.events(job.id))
            return f"{case.name}, {how}", right and undisturbed, answer

        yield from (judge(case, submit(case), "alone") for case in cases)
        together = [(case, submit(case)) for case in cases]
        yield from (judge(case, job, "in a batch") for case, job in together)

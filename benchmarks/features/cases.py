"""The features, each with a small input and one that is ten times the usual size."""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.corpus import Clip, read_samples
from benchmarks.features import floors
from benchmarks.features.ways import Options, Way
from benchmarks.joining import joined
from benchmarks.timing import timed
from benchmarks.videos import lecture, scenery, slide
from omnispool.schemas.search import SearchBy
from tests.support.cluster import Cluster
from tests.support.media import wav

TEXT_MODEL, EMBEDDING_MODEL, PICTURE_MODEL = "smollm2-360m", "multilingual-minilm", "smolvlm2-256m"
KEYFRAME_MODEL, TRANSLATING_MODEL = "siglip-base", "whisper-base"
_TOKENS = 16

Floor = Callable[[], float]


@dataclass(frozen=True)
class Case:
    feature: str
    size: str
    use: Callable[[Way], None]
    floor: Floor
    before: Callable[[], None] = lambda: None  # is not timed


@dataclass(frozen=True)
class Inputs:
    cluster: Cluster
    model: str
    clips: list[Clip]
    scratch: Path

    def recordings(self) -> dict[str, Clip]:
        many = joined(self.clips[1:23], self.scratch / "long.wav")
        return {"one clip": self.clips[0], "22 clips joined": many}

    def lectures(self) -> Iterator[tuple[Path, list[np.ndarray]]]:
        """Yields each video with the pictures of its slides."""
        for slides in (2, 20):
            video = lecture(slides, seed=7)
            (path := self.scratch / f"{slides} slides.mp4").write_bytes(video.data)
            yield path, list(map(slide, video.texts))


def _job(feature: str, size: str, path: Path, options: Options, *parts: Floor) -> Case:
    return Case(feature, size, lambda way: way.job(path, options), lambda: sum(p() for p in parts))


def of_speech(inputs: Inputs) -> Iterator[Case]:
    for size, clip in inputs.recordings().items():
        path, text = clip.path, clip.reference.capitalize()
        engine = partial(floors.engine, inputs.model, path)
        hidden = {"redact": ["name", "number"], "language": "en"}
        for feature, options, helpers in [
            ("transcript", {}, []),
            ("words", {"words": True}, []),
            ("speakers", {"speakers": True}, [partial(floors.voices, path)]),
            ("redact", hidden, [partial(floors.names, text)]),
            ("script", {"script": text}, [partial(floors.aligner, path, text)]),
        ]:
            yield _job(feature, size, path, options, engine, *helpers)
    for count in (3, 30):
        (folder := inputs.scratch / f"{count} clips").mkdir()
        paths = [Path(shutil.copy(clip.path, folder)) for clip in inputs.clips[-count:]]
        engine = partial(floors.engine, inputs.model, *paths)
        yield Case("many files", folder.name, partial(_ingest, folder), engine)


def _ingest(folder: Path, way: Way) -> None:
    way.folder(folder)


def of_calls(inputs: Inputs) -> Iterator[Case]:
    inputs.cluster.client.enrol("A reader", inputs.clips[0].path)
    hidden = {"redact": ["name", "number"], "redact_audio": True, "language": "en"}
    for size, clip in inputs.recordings().items():
        path, engine = clip.path, partial(floors.engine, inputs.model, clip.path)
        names = partial(floors.names, clip.reference.capitalize())
        yield _job("identify", size, path, {"identify": True}, engine, partial(floors.voices, path))
        yield _job("redact_audio", size, path, hidden, engine, names)
        # The two halves of the recording speak at once, each on its own channel.
        sound = read_samples(path)
        halves = sound[: len(sound) // 2 * 2].reshape(2, -1)
        (stereo := inputs.scratch / f"{size}.wav").write_bytes(wav(halves.T))
        yield _job("channels", size, stereo, {"channels": "split"}, engine)


def of_translations(inputs: Inputs) -> Iterator[Case]:
    for size, clip in inputs.recordings().items():
        engine = partial(floors.engine, inputs.model, clip.path)
        yield _job("translate", size, clip.path, {"task": "translate"}, engine)


def of_captions(inputs: Inputs) -> Iterator[Case]:
    prompt = "Describe the picture at length."
    question = {"name": "a", "prompt": prompt, "max_tokens": _TOKENS, "per": "shot"}
    for path, slides in inputs.lectures():
        pictures = [inputs.scratch / f"{number}.jpg" for number in range(len(slides))]
        for picture, pixels in zip(pictures, slides, strict=True):
            Image.fromarray(pixels).save(picture)
        engine = partial(floors.engine, PICTURE_MODEL, *pictures, prompt=prompt, tokens=_TOKENS)
        frames = partial(floors.frames, path)
        yield _job("per shot", path.stem, path, {"questions": [question]}, frames, engine)


def of_searches(inputs: Inputs) -> Iterator[Case]:
    """Each search covers all that has been embedded before it."""
    client, query = inputs.cluster.client, "a garden in the rain"

    def search(by: SearchBy, size: str, path: Path, model: str) -> Case:
        assert client.wait(client.submit(path, embed=True).id).result
        floor = partial(floors.query_vector, model, query)
        return Case(f"search by {by}", size, lambda way: way.search(query, by), floor)

    for size, clip in inputs.recordings().items():
        yield search("meaning", size, clip.path, EMBEDDING_MODEL)
    for path, _ in inputs.lectures():
        yield search("picture", path.stem, path, KEYFRAME_MODEL)


def of_video(inputs: Inputs) -> Iterator[Case]:
    for path, slides in inputs.lectures():
        frames, reading = partial(floors.frames, path), partial(floors.text_on_screen, slides)
        yield _job("shots", path.stem, path, {"shots": True}, frames)
        yield _job("screen_text", path.stem, path, {"screen_text": True}, frames, reading)


def _stored(inputs: Inputs, hours: float) -> tuple[str, str]:
    """Returns the id and result of a job whose real transcript is repeated for so long."""
    client = inputs.cluster.client
    job = client.wait(client.submit(inputs.recordings()["22 clips joined"].path, words=True).id)
    result = job.result.model_dump(mode="json")
    period, segments = result["duration"], result["segments"]

    def later(timed: dict, turn: int) -> dict:
        return timed | {end: round(timed[end] + turn * period, 3) for end in ("start", "end")}

    result["segments"] = [
        later(segment, turn) | {"words": [later(word, turn) for word in segment["words"]]}
        for turn in range(max(1, round(hours * 3600 / period)))
        for segment in segments
    ]
    result["text"] = " ".join(segment["text"] for segment in result["segments"])
    result["duration"] = result["segments"][-1]["end"]
    text = json.dumps(result)
    inputs.cluster.sql("UPDATE jobs SET result = :text WHERE id = :id", text=text, id=job.id)
    return job.id, text


def _of_a_transcript(inputs: Inputs, size: str, hours: float) -> Iterator[Case]:
    cluster, (job_id, text) = inputs.cluster, _stored(inputs, hours)

    def version() -> int:
        return cluster.sql("SELECT result_version FROM jobs WHERE id = :id", id=job_id)[0][0]

    def correct(way: Way) -> None:
        way.correct(job_id, version())

    def rewrite() -> None:
        ((result,),) = cluster.sql("SELECT result FROM jobs WHERE id = :id", id=job_id)
        update = "UPDATE jobs SET result = :text WHERE id = :id"
        cluster.sql(update, text=json.dumps(result), id=job_id)

    def outdate_cached_files() -> None:
        cluster.client.correct(job_id, version(), segments=[{"index": 0, "text": f"{version()}."}])

    yield Case("correction", size, correct, lambda: timed(rewrite)[0])
    for name, floor in (("srt", floors.subtitles), ("docx", floors.document)):
        download = partial(lambda name, way: way.download(job_id, name), name)
        yield Case(name, size, download, partial(floor, text), outdate_cached_files)
    word = max(json.loads(text)["segments"][1]["text"].split(), key=len).strip(".,")
    scan = "SELECT strpos(result::text, :word) FROM jobs WHERE id = :id"
    floor = partial(timed, lambda: cluster.sql(scan, word=word, id=job_id))
    yield Case("search", size, lambda way: way.search(word), lambda: floor()[0])


def of_transcripts(inputs: Inputs) -> Iterator[Case]:
    yield from _of_a_transcript(inputs, "5 minutes", 0)
    yield from _of_a_transcript(inputs, "10 hours", 10)


def of_questions(inputs: Inputs) -> Iterator[Case]:
    question = {"name": "a", "prompt": "Tell it again, at length.", "max_tokens": _TOKENS}
    for size, clip in inputs.recordings().items():
        engine = partial(floors.engine, inputs.model, clip.path)
        text = f"{clip.reference.capitalize()}\n\n{question['prompt']}"
        answer = partial(floors.answer, TEXT_MODEL, text, _TOKENS)
        yield _job("questions", size, clip.path, {"questions": [question]}, engine, answer)


def of_embeddings(inputs: Inputs) -> Iterator[Case]:
    for size, clip in inputs.recordings().items():
        engine = partial(floors.engine, inputs.model, clip.path)
        vectors = partial(floors.vectors, EMBEDDING_MODEL, clip.reference.capitalize())
        yield _job("embed", size, clip.path, {"embed": True}, engine, vectors)


def of_pictures(inputs: Inputs) -> Iterator[Case]:
    prompt = "Describe the picture at length."
    for size in ((640, 360), (8000, 6000)):
        path = inputs.scratch / f"{size[0]} by {size[1]}.jpg"
        Image.fromarray(scenery(3, size)(0)).save(path)
        engine = partial(floors.engine, PICTURE_MODEL, path, prompt=prompt, tokens=_TOKENS)
        yield _job("ask", path.stem, path, {"prompt": prompt, "max_tokens": _TOKENS}, engine)

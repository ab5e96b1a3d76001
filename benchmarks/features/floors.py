"""The seconds that the bare model or library takes for a feature's own work."""

import io
import json
import multiprocessing
import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import av
import docx
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.timing import timed
from omnispool.models.catalogue import load_catalogue, load_helper_entries
from omnispool_cli.bench.bare_run import time_bare_run
from omnispool_worker.helper_models.messages import (
    FindEntities,
    FindVoices,
    Phrase,
    ReadText,
    TimeWords,
    Weights,
)
from omnispool_worker.helper_models.weights import fetch_helper_weights
from omnispool_worker.media.audio.speech import DecodeSpeech, SpeechWindow
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from tests.support.decoding import LIMITS


def apart(function: Callable[..., float], *arguments: Any) -> float:
    """Runs it in a process of its own, whose memory and threads then go."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@cache
def engine(model: str, *paths: Path, prompt: str | None = None, tokens: int | None = None) -> float:
    asking = {"task": "ask", "prompt": prompt, "max_tokens": tokens}
    options = asking if prompt else {"task": "transcribe", "language": "en"}
    return apart(time_bare_run, load_catalogue()[model], list(paths), options, 1)


def _weights(name: str) -> Weights:
    entry = load_helper_entries()[name]
    return Weights(entry, str(fetch_helper_weights(entry)))


def _windows(path: Path) -> list[Window]:
    content = path.read_bytes()
    file = BlockFile(len(content), lambda offset, length: content[offset : offset + length])
    messages = DecodeSpeech(MediaName(path.name), LIMITS).run(file)
    return [message.window for message in messages if isinstance(message, SpeechWindow)]


def _helper(commands: list[Any]) -> float:
    """Returns the CPU time, as if all cores shared it evenly."""
    from omnispool_worker.helper_models.process import _answer

    _answer(commands[0])
    with threadpool_limits(1):
        started = time.process_time()
        deque(map(_answer, commands), 0)
    return (time.process_time() - started) / len(os.sched_getaffinity(0))


def voices(path: Path) -> float:
    models = _weights("pyannote-segmentation-3"), _weights("ge2e")
    return apart(_helper, [FindVoices(*models, window) for window in _windows(path)])


def aligner(path: Path, text: str) -> float:
    windows, commands = _windows(path), []
    for window, words in zip(windows, np.array_split(text.split(), len(windows)), strict=True):
        phrase = Phrase([f"{word} " for word in words], *window.bounds)
        commands.append(TimeWords(_weights("whisper-tiny"), window, [phrase], "en"))
    return apart(_helper, commands)


def names(text: str) -> float:
    passages = [text[start : start + 400] for start in range(0, len(text), 400)]
    return apart(_helper, [FindEntities(_weights("bert-base-ner"), passages)])


def text_on_screen(pictures: list[np.ndarray]) -> float:
    files = [io.BytesIO() for _ in pictures]
    for picture, file in zip(pictures, files, strict=True):
        Image.fromarray(picture).save(file, "jpeg")
    return apart(_helper, [ReadText(_weights("pp-ocr-v6"), file.getvalue()) for file in files])


def frames(path: Path) -> float:
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        return timed(lambda: deque(container.decode(video=0), 0))[0]


def _lines(result_json: str) -> list[str]:
    segments = json.loads(result_json)["segments"]
    return [f"{each['start']:.3f} --> {each['end']:.3f}\n{each['text']}\n" for each in segments]


def subtitles(result_json: str) -> float:
    return timed(lambda: "\n".join(_lines(result_json)))[0]


def document(result_json: str) -> float:
    def write() -> None:
        made, lines = docx.Document(), _lines(result_json)
        for first in range(0, len(lines), 8):
            made.add_paragraph(" ".join(lines[first : first + 8]))
        made.save(io.BytesIO())

    return timed(write)[0]


def _answer_with_vllm(model: str, text: str, tokens: int) -> float:
    from omnispool_worker.engine.configuration import prepare_environment

    prepare_environment({})
    os.environ["VLLM_LOGGING_LEVEL"] = "ERROR"
    from vllm import LLM, SamplingParams

    from omnispool_worker.engine.vllm_engine import vllm_arguments
    from omnispool_worker.families import FAMILIES

    family = FAMILIES[(entry := load_catalogue()[model]).family]
    engine = LLM(**vllm_arguments(entry, family.engine_arguments, family.vllm_changes)[0])
    sampling = SamplingParams(temperature=0, max_tokens=tokens)
    engine.chat([{"role": "user", "content": "Hello."}], sampling, use_tqdm=False)
    messages = [{"role": "user", "content": text}]
    return timed(lambda: engine.chat(messages, sampling, use_tqdm=False))[0]


def answer(model: str, text: str, tokens: int) -> float:
    return apart(_answer_with_vllm, model, text, tokens)


def _embed_with_transformers(model: str, text: str) -> float:
    from transformers import pipeline

    embed = pipeline("feature-extraction", load_catalogue()[model].weights)
    passages = [text[start : start + 400] for start in range(0, len(text), 400)]
    embed(passages[:1])
    return timed(lambda: embed(passages, return_tensors=True))[0]


def vectors(model: str, text: str) -> float:
    return apart(_embed_with_transformers, model, text)


def _embed_query_with_transformers(model: str, query: str) -> float:
    import torch
    from transformers import AutoModel, AutoTokenizer

    weights = load_catalogue()[model].weights
    network = AutoModel.from_pretrained(weights)
    # A model of pictures has a part for text, which was trained on padded texts.
    embed = getattr(network, "text_model", network)
    padding = "longest" if embed is network else "max_length"
    tokens = AutoTokenizer.from_pretrained(weights)(query, padding=padding, return_tensors="pt")
    with torch.inference_mode():
        return min(timed(lambda: embed(**tokens))[0] for _ in range(3))


@cache
def query_vector(model: str, query: str) -> float:
    return apart(_embed_query_with_transformers, model, query)

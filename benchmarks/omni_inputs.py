"""What an omni model's request costs its job process: the prompt, the features and vLLM's checks.

The models are miniatures, whose processors are configured as the real ones are. No engine starts.
"""

import asyncio
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import islice, product
from pathlib import Path
from string import ascii_letters

import numpy as np

from omnispool.models.catalogue import load_catalogue
from omnispool_worker.engine.configuration import engine_arguments, prepare_environment
from omnispool_worker.families import FAMILIES
from omnispool_worker.media.video.scenes import Scene
from tests.support.media import RATE, speech

_VOCABULARY = 151_000  # as Qwen's, since some of the work is in proportion to it
_ROUNDS = 9


def _builders() -> dict[str, Callable[[Path], object]]:
    from tests.support.miniatures import minicpm, qwen

    return {
        "qwen2.5-omni-7b": qwen.build_omni,
        "qwen3-omni-30b": qwen.build_qwen3_omni,
        "minicpm-o-4.5": partial(minicpm.build_minicpm, version="4.5"),
    }


def _fill_vocabulary(folder: Path) -> None:
    """Adds tokens that no text is cut into."""
    path = folder / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    fillers = islice(map("".join, product(ascii_letters, repeat=4)), _VOCABULARY)
    vocabulary |= {text: number for number, text in enumerate(fillers, len(vocabulary))}
    path.write_text(json.dumps(tokenizer))


async def _milliseconds(name: str, folder: Path, lengths: list[int]) -> list[float]:
    from vllm import AsyncEngineArgs
    from vllm.renderers import renderer_from_config
    from vllm.v1.engine.input_processor import InputProcessor

    from omnispool_worker.engine.preparation import VllmPreparer

    entry = load_catalogue()[name]
    family_class = FAMILIES[entry.family]
    arguments = engine_arguments(entry, "cpu", family_class.engine_arguments)
    arguments = family_class.vllm_changes.applied_to(arguments)
    config = AsyncEngineArgs(model=str(folder), **arguments).create_engine_config()
    preparer = VllmPreparer(InputProcessor(config, renderer_from_config(config)), None, {})
    family, medians = family_class(preparer.model), []
    for seconds in lengths:
        times = []
        for number in range(_ROUNDS):
            # Each clip has a length of its own, as real ones do, so that no cache helps.
            sound = np.resize(speech(), seconds * RATE - 1700 * number)
            started = time.process_time()
            prompt = family.prompt([Scene("audio", 0, seconds, audio=sound)], "What is said?", None)
            await preparer.prepare(family.request(prompt, 8))
            times.append(1000 * (time.process_time() - started))
        medians.append(statistics.median(times))
    return medians


def omni_inputs() -> None:
    prepare_environment({"VLLM_LOGGING_LEVEL": "ERROR", "TRANSFORMERS_VERBOSITY": "error"})
    lengths = [3, 8, 30, 300]
    print(f"Milliseconds of CPU time to prepare a question about {lengths} s of sound:")
    for name, build in _builders().items():
        with tempfile.TemporaryDirectory() as path:
            build(Path(path))
            _fill_vocabulary(Path(path))
            figures = asyncio.run(_milliseconds(name, Path(path), lengths))
        print(f"  {name}: {', '.join(f'{figure:.0f}' for figure in figures)}")

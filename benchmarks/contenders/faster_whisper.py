"""Whisper in faster-whisper, in int8 and told that the speech is English."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from benchmarks.contenders import Run
from benchmarks.timing import timed
from omnispool.models.catalogue import ModelEntry
from omnispool_cli.user_folders import user_folder
from omnispool_worker.engine.weights import fetch_weights

_FASTEST = {"language": "en", "beam_size": 1, "temperature": 0, "without_timestamps": True}


def _converted(entry: ModelEntry) -> Path:
    """Returns the model in CTranslate2's format, which is kept in the user's cache."""
    from ctranslate2.converters import TransformersConverter

    weights, revision = fetch_weights(entry)
    folder = user_folder("XDG_CACHE_HOME", ".cache") / "faster-whisper" / f"{entry.name}-{revision}"
    # Weights with no revision may have changed since they were converted.
    if revision is None or not (folder / ".complete").exists():
        extras = ["tokenizer.json", "preprocessor_config.json"]
        converter = TransformersConverter(str(weights), copy_files=extras)
        converter.convert(str(folder), quantization="int8", force=True)
        (folder / ".complete").touch()
    return folder


class FasterWhisper:
    """Clips go through one model for each core; a long recording, batched on all cores."""

    def __init__(self, entry: ModelEntry, device: str) -> None:
        from faster_whisper import BatchedInferencePipeline, WhisperModel

        self.pids: list[int] = []
        self._cores = len(psutil.Process().cpu_affinity())
        folder, common = str(_converted(entry)), {"device": device, "compute_type": "int8"}
        self._parallel = WhisperModel(folder, **common, cpu_threads=1, num_workers=self._cores)
        self._whole = WhisperModel(folder, **common, cpu_threads=self._cores)
        self._batched = BatchedInferencePipeline(self._whole)

    def __call__(self, paths: list[Path]) -> Run:
        if len(paths) == 1:
            return timed(lambda: self._texts(self._batched, paths, batch_size=16, **_FASTEST))
        return timed(lambda: self._texts(self._parallel, paths, **_FASTEST))

    def transcripts(self, paths: list[Path]) -> list[str]:
        """At its most accurate for greedy decoding: in order, and with voice detection."""
        model = self._parallel if len(paths) > 1 else self._whole
        return self._texts(model, paths, language="en", beam_size=1, best_of=1, vad_filter=True)

    def words(self, path: Path) -> list[Any]:
        """With its own defaults, as its users would get them."""
        segments, _ = self._whole.transcribe(str(path), language="en", word_timestamps=True)
        return [word for segment in segments for word in segment.words]

    def _texts(self, model: Any, paths: list[Path], **options: Any) -> list[str]:
        def transcribe(path: Path) -> str:
            return "".join(segment.text for segment in model.transcribe(str(path), **options)[0])

        with ThreadPoolExecutor(self._cores) as pool:
            return list(pool.map(transcribe, paths))

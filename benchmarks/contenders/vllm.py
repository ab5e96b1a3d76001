"""Whisper on vLLM without omnispool: as a library, with our patches, and as a server."""

import json
import multiprocessing
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.contenders import Run
from benchmarks.corpus import read_samples
from benchmarks.timing import timed
from omnispool.models.catalogue import ModelEntry
from omnispool.runtime.processes import end_processes
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.folder import free_port
from omnispool_worker.engine.configuration import GIB, engine_arguments, prepare_environment
from omnispool_worker.engine.patches.plugin import request_patches
from omnispool_worker.engine.weights import fetch_weights
from omnispool_worker.families.whisper import Whisper, padded_length
from tests.support.cluster import Cluster


def _vllm_arguments(entry: ModelEntry, device: str, our_kernels: bool = False) -> dict[str, Any]:
    """Our own settings, with a batch that may hold every clip."""
    arguments = engine_arguments(entry, device, {}) | {"max_num_seqs": 64}
    if device == "cpu":
        arguments.setdefault("kv_cache_memory_bytes", 2 * GIB)  # or vLLM takes all of the memory
    if not our_kernels:
        # Compiling gains vLLM's own kernels a few percent.
        arguments["enforce_eager"] = device == "cpu" and not shutil.which("g++")
    return arguments


def _bare_vllm(
    connection: Connection, entry: ModelEntry, arguments: dict[str, Any], patched: bool
) -> None:
    from vllm import LLM, RequestOutput, SamplingParams
    from vllm.sampling_params import RepetitionDetectionParams

    from omnispool_worker.engine.whisper_features import WhisperFeatures

    if patched:
        request_patches([*Whisper.vllm_changes.patches, "whisper_cpu"])
    llm = LLM(str(fetch_weights(entry)[0]), **arguments)
    decoder = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
    sampling = SamplingParams(temperature=0, max_tokens=440)

    def as_vllm_pads(sounds: list[np.ndarray]) -> list[RequestOutput]:
        media = [{"prompt": "", "multi_modal_data": {"audio": (each, 16_000)}} for each in sounds]
        prompts = [{"encoder_prompt": each, "decoder_prompt": decoder} for each in media]
        return llm.generate(prompts, sampling, use_tqdm=False)

    def as_we_pad(sounds: list[np.ndarray]) -> list[RequestOutput]:
        """`generate` takes no finished features, so this is what it does once it has its own."""
        for sound in sounds:
            length = padded_length(len(sound), entry.padding_seconds)
            llm._add_request(features.engine_input(sound, length, ids), sampling)
        return llm._run_engine(RequestOutput, use_tqdm=False)

    generate = as_vllm_pads
    if patched:
        filters = llm.renderer.mm_processor.info.get_feature_extractor().mel_filters
        features, generate = WhisperFeatures(filters, llm.model_config.dtype), as_we_pad
        ids = llm.get_tokenizer().encode(decoder, add_special_tokens=False)
        # Or one clip that loops for want of padding would hold up the whole batch.
        sampling.repetition_detection = RepetitionDetectionParams(
            min_pattern_size=4, max_pattern_size=24, min_count=4
        )

    def transcribe(sounds: list[np.ndarray]) -> list[str]:
        return [output.outputs[0].text for output in generate(sounds)]

    connection.send("ready")
    while paths := connection.recv():
        connection.send(timed(partial(transcribe, [read_samples(path) for path in paths])))


class BareVllm:
    """Clips already decoded, the language given, no times, and one batch."""

    def __init__(self, entry: ModelEntry, device: str, our_kernels: bool = False) -> None:
        # The server inherits these. A pool of compilers would take gigabytes.
        prepare_environment({"VLLM_LOGGING_LEVEL": "ERROR", "TORCHINDUCTOR_COMPILE_THREADS": "1"})
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        arguments = _vllm_arguments(entry, device, our_kernels)
        patched = our_kernels and device == "cpu"
        self._process = context.Process(target=_bare_vllm, args=(theirs, entry, arguments, patched))
        self._process.start()
        theirs.close()
        self.pids = [self._process.pid]
        self._connection.recv()

    def __call__(self, paths: list[Path]) -> Run:
        self._connection.send(paths)
        return self._connection.recv()

    def close(self) -> None:
        end_processes([psutil.Process(self._process.pid)], grace_seconds=5)
        self._process.join()


class VllmServe:
    """Given the language, which spares it a second pass of the encoder."""

    def __init__(self, cluster: Cluster, entry: ModelEntry, device: str) -> None:
        self._url = f"http://127.0.0.1:{(port := free_port())}"
        flags = [f"--port={port}", "--host=127.0.0.1", "--served-model-name=model"]
        for name, value in _vllm_arguments(entry, device).items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                flags.append(f"--{'' if value else 'no-'}{flag}")
            else:
                flags.append(f"--{flag}={json.dumps(value) if isinstance(value, dict) else value}")
        # What `vllm serve` runs. The command itself fails in the CPU build, over its own name.
        server = [sys.executable, "-m", "vllm.entrypoints.openai.api_server"]
        command = [*server, f"--model={fetch_weights(entry)[0]}", *flags]
        environment = {
            "VLLM_MAX_AUDIO_CLIP_FILESIZE_MB": "1000",
            "VLLM_MAX_AUDIO_DECODE_DURATION_S": "86400",
        }
        log = cluster.folder.logs / "serve.log"
        cluster.start(component := Component("vllm serve", command, log, self._is_up, environment))
        self.pids = [component.process.pid]

    def _is_up(self) -> bool:
        with suppress(httpx.HTTPError):
            return httpx.get(f"{self._url}/health").is_success
        return False

    def __call__(self, paths: list[Path]) -> Run:
        def transcribe(path: Path) -> str:
            form = {"model": "model", "language": "en", "temperature": "0"}
            reply = http.post(
                "/v1/audio/transcriptions", data=form, files={"file": path.read_bytes()}
            )
            return reply.raise_for_status().json()["text"]

        with httpx.Client(base_url=self._url, timeout=3600) as http, ThreadPoolExecutor(64) as pool:
            return timed(lambda: list(pool.map(transcribe, paths)))

"""Loading Parakeet with transformers, in the precision that is quickest on this device."""

import ctypes
import json
import mmap
import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import linear
from torch.nn.utils.rnn import pad_sequence
from transformers import ParakeetForTDT
from transformers.audio_utils import mel_filter_bank
from transformers.utils import logging

from omnispool_worker.engine.parakeet.decoding import GreedyDecoder
from omnispool_worker.engine.parakeet.features import LogMel
from omnispool_worker.engine.parakeet.int8 import Int8Linear
from omnispool_worker.engine.parakeet.messages import MAX_FRAMES
from omnispool_worker.engine.parakeet.packed_encoder import PackedEncoder
from omnispool_worker.media.audio.mixing import SAMPLE_RATE


@dataclass(frozen=True)
class Model:
    # Turns each window's log-mel features into the encoder's output frames.
    encode: Callable[[list[torch.Tensor]], list[torch.Tensor]]
    decode: GreedyDecoder
    log_mel: LogMel
    frame_seconds: float


def quickest_precision(device: str) -> str:
    if device == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    # On x86, int8 is twice as fast as bfloat16, even on a CPU with bfloat16 instructions.
    if platform.machine() == "x86_64":
        return "int8"
    return "bfloat16" if torch.cpu.get_capabilities().get("bf16") else "float32"


def load_model(folder: str, device: str, precision: str) -> Model:
    logging.disable_progress_bar()
    dtype = torch.float32 if precision == "int8" else getattr(torch, precision)
    model, report = ParakeetForTDT.from_pretrained(folder, dtype=dtype, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):  # transformers would fill them at random
        raise ValueError(f"they lack {missing[0]}, which a Parakeet TDT model needs.")
    model = model.requires_grad_(False).eval().to(device)
    log_mel = _log_mel(Path(folder))
    seconds = model.config.encoder_config.subsampling_factor * log_mel.hop_samples / SAMPLE_RATE
    if precision == "int8":
        encoder = PackedEncoder(model, MAX_FRAMES, on_copied=_release_pages)
        return Model(encoder, GreedyDecoder(model, Int8Linear), log_mel, seconds)
    decoder = GreedyDecoder(model, lambda weight, bias: partial(linear, weight=weight, bias=bias))
    return Model(partial(_encode_padded, model), decoder, log_mel, seconds)


def _release_pages(module: Any) -> None:
    """Gives back the memory of a module's weights, which must not be read again.

    transformers maps the whole file at once, so all 2.5 GB would otherwise stay until the end.
    """
    for weight in module.parameters():
        start = weight.data_ptr() + -weight.data_ptr() % mmap.PAGESIZE
        pages = max(0, (weight.data_ptr() + weight.nbytes - start) // mmap.PAGESIZE)
        length = ctypes.c_size_t(pages * mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), length, mmap.MADV_DONTNEED)


def _log_mel(folder: Path) -> LogMel:
    # transformers' own extractor would import librosa, which takes seconds.
    settings = json.loads((folder / "processor_config.json").read_bytes())["feature_extractor"]
    size, length, bands = settings["n_fft"], settings["win_length"], settings["feature_size"]
    filters = mel_filter_bank(
        size // 2 + 1, bands, 0, SAMPLE_RATE / 2, SAMPLE_RATE, norm="slaney", mel_scale="slaney"
    )
    window = np.pad(np.hanning(length).astype(np.float32), (size - length) // 2)
    return LogMel(
        filters.astype(np.float32), window, settings["hop_length"], settings["preemphasis"]
    )


def _encode_padded(model: Any, features: list[torch.Tensor]) -> list[torch.Tensor]:
    batch = pad_sequence(features, batch_first=True).to(model.device, model.dtype)
    mask = torch.arange(batch.shape[1]) < torch.tensor(list(map(len, features)))[:, None]
    frames = model.get_audio_features(batch, mask.to(model.device)).pooler_output
    factor = model.config.encoder_config.subsampling_factor
    return [row[: -(-len(each) // factor)] for row, each in zip(frames, features, strict=True)]

"""The table of patches. Nothing here imports vLLM until a patch is applied."""

import logging
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from omnispool.errors import SetupError
from omnispool.settings import load_settings

# Under vLLM's name, since only its loggers are set up in the engine's processes.
log = logging.getLogger("vllm.omnispool")


@dataclass(frozen=True)
class Patch:
    """Describes the module of the same name in this package, which has a function `apply`."""

    purpose: str
    written_for: str  # the version of vLLM whose source it was checked against
    # False if it would spoil a vLLM that has mended the fault itself.
    suits_untested_versions: bool = True


PATCHES = {
    "bulk_logprobs": Patch("reads the log-probabilities of held tokens at once", "0.32.0"),
    "encoder_lengths": Patch("lets Whisper encode windows of different lengths", "0.32.0"),
    "held_outputs": Patch("keeps a request's tokens in the core until it ends", "0.32.0"),
    "mapped_media": Patch("takes features straight from the process that made them", "0.32.0"),
    "start_errors": Patch("passes the cause of a failed start to the worker", "0.32.0"),
    "encoder_order": Patch("keeps each Whisper request with its own audio", "0.32.0"),
    "encoder_reuse": Patch("spares a CPU encoding a job's sound twice", "0.32.0"),
    "omni_positions": Patch(
        "corrects Qwen2.5-Omni's positions", "0.32.0", suits_untested_versions=False
    ),
    "whisper_cpu": Patch("runs Whisper with quicker kernels on a CPU", "0.32.0"),
    "without_cuda": Patch("keeps MiniCPM-o from calling CUDA on a CPU", "0.32.0"),
}


def should_apply(name: str, vllm_version: str, allow_untested: bool) -> bool:
    """Raises a SetupError for a version that the patch does not know, unless that is allowed."""
    patch = PATCHES[name]
    if vllm_version.partition("+")[0] == patch.written_for:
        return True
    if not allow_untested:
        raise SetupError(
            f"The patch {name} is written for vLLM {patch.written_for}, and this is "
            f"{vllm_version}. Run: omnispool install-engine (or set "
            "OMNISPOOL_ALLOW_UNTESTED_VERSIONS=true)."
        )
    return patch.suits_untested_versions


@cache  # a patch that wraps a method must not wrap it twice
def apply_patch(name: str) -> None:
    """Applies one patch to the vLLM in this process, and logs it."""
    import vllm

    allow_untested = load_settings(need_database=False).allow_untested_versions
    if should_apply(name, vllm.__version__, allow_untested):
        import_module(f"{__package__}.{name}").apply()
        log.info("Applied the patch %s, which %s.", name, PATCHES[name].purpose)
    else:
        log.warning("Left out the patch %s, which is not for vLLM %s.", name, vllm.__version__)

"""The table of patches, and the versions of vLLM that they may be applied to."""

from dataclasses import dataclass

from omnispool.errors import SetupError

# This variable tells the plugin which patches to apply in the processes of an engine.
PATCHES_VARIABLE = "OMNISPOOL_VLLM_PATCHES"


@dataclass(frozen=True)
class Patch:
    """Describes the module of the same name in this package, which has a function `apply`."""

    purpose: str
    written_for: str  # the version of vLLM whose source the patch was checked against
    # False for a patch that would break a later vLLM in which the fault is fixed.
    suits_untested_versions: bool = True


PATCHES = {
    "bulk_logprobs": Patch("reads the log-probabilities of held tokens at once", "0.32.0"),
    "encoder_lengths": Patch("lets Whisper encode windows of different lengths", "0.32.0"),
    "held_outputs": Patch("keeps a request's tokens in the core until they are needed", "0.32.0"),
    "mapped_media": Patch("takes features straight from the process that made them", "0.32.0"),
    "start_errors": Patch("passes the cause of a failed start to the worker", "0.32.0"),
    "encoder_order": Patch("keeps each Whisper request with its own audio", "0.32.0"),
    "encoder_adapters": Patch("gives each Whisper request's audio its own adapter", "0.32.0"),
    "encoder_reuse": Patch("spares a CPU encoding a job's sound twice", "0.32.0"),
    "omni_positions": Patch(
        "corrects Qwen2.5-Omni's positions", "0.32.0", suits_untested_versions=False
    ),
    "padded_clips": Patch("limits how many short clips are encoded at once", "0.32.0"),
    "slice_batches": Patch("encodes MiniCPM-o's pictures a few slices at a time", "0.32.0"),
    "whole_adapters": Patch("refuses an adapter that would be applied only in part", "0.32.0"),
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

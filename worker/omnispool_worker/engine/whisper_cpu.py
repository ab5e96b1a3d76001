"""The name under which a model file may ask for the patch `whisper_cpu`."""

from omnispool_worker.engine.patches.table import apply_patch

apply_patch("whisper_cpu")


class Extension:
    """Applies the patch by being named in `worker_extension_cls`."""

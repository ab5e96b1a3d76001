"""The name under which a model file may ask for the patch `without_cuda`."""

from omnispool_worker.engine.patches.table import apply_patch

apply_patch("without_cuda")


class Extension:
    """Applies the patch by being named in `worker_extension_cls`."""

"""The name under which a model file may ask for the patch `omni_positions`."""

from omnispool_worker.engine.patches.table import apply_patch

apply_patch("omni_positions")


class Extension:
    """Applies the patch by being named in `worker_extension_cls`."""

"""Imports a module that uses transformers, skipping optional libraries to save time and memory."""

import gc
import sys
from importlib import import_module
from types import ModuleType

from omnispool.runtime.garbage import collection_paused

# transformers imports these packages if they are installed, for features that are not used here. It
# looks for each only once, so they need to be hidden only while transformers is imported.
_UNUSED = ("scipy", "sklearn", "torchaudio", "torchvision", "triton")


@collection_paused()
def import_leanly(module: str) -> ModuleType:
    import_module("torch")
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    import_module("transformers.modeling_layers")
    import_module("transformers.generation.utils")
    for name in hidden:
        del sys.modules[name]
    imported = import_module(module)
    gc.freeze()
    return imported

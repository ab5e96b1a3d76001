"""The one vLLM worker extension. Asking for a name from `extension_name` applies its patches."""

from pkgutil import resolve_name

from omnispool_worker.engine.patches import NAME_PREFIX
from omnispool_worker.engine.patches.table import apply_patch


def __getattr__(name: str) -> type:
    if not name.startswith(NAME_PREFIX):
        raise AttributeError(name)
    patches, _, users_class = name.removeprefix(NAME_PREFIX).partition(";")
    for patch in filter(None, patches.split(",")):
        apply_patch(patch)
    bases = (resolve_name(users_class.replace("/", ".")),) if users_class else ()
    extension = type("Extension", bases, {})
    globals()[name] = extension  # vLLM may ask again, and must get the same class
    return extension

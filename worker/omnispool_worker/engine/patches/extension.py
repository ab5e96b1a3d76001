"""The one vLLM worker extension, which applies a list of patches.

vLLM imports the class named by `worker_extension_cls` in each of its processes, which may be on
other machines, before it builds the model. So the name itself carries the list, and this module
makes the class when it is asked for that name.
"""

from collections.abc import Iterable
from pkgutil import resolve_name

from omnispool_worker.engine.patches.table import apply_patch

_PREFIX = "applying="


def extension_name(patches: Iterable[str], users_class: str = "") -> str:
    """Names a class that applies these patches, and inherits from the user's own extension."""
    # vLLM takes all before the last dot for the module.
    return f"{__name__}.{_PREFIX}{','.join(patches)};{users_class.replace('.', '/')}"


def __getattr__(name: str) -> type:
    if not name.startswith(_PREFIX):
        raise AttributeError(name)
    patches, _, users_class = name.removeprefix(_PREFIX).partition(";")
    for patch in filter(None, patches.split(",")):
        apply_patch(patch)
    bases = (resolve_name(users_class.replace("/", ".")),) if users_class else ()
    extension = type("Extension", bases, {})
    globals()[name] = extension  # vLLM may ask again, and must get the same class
    return extension

"""Several worker extensions in vLLM's one `worker_extension_cls` setting.

vLLM imports the named class in each of its processes, which may be on other machines. So the name
itself lists the extensions, and this module builds the class when it is asked for that name.
"""

from collections.abc import Iterable
from pkgutil import resolve_name

_PREFIX = "all_of+"


def combined_name(class_names: Iterable[str]) -> str:
    """The name of one class that inherits from each of these."""
    # vLLM takes all before the last dot for the module.
    parts = [name.replace(".", "/") for name in dict.fromkeys(class_names)]
    return f"{__name__}.{_PREFIX}{'+'.join(parts)}"


def __getattr__(name: str) -> type:
    if not name.startswith(_PREFIX):
        raise AttributeError(name)
    class_names = name.removeprefix(_PREFIX).replace("/", ".").split("+")
    combined = type("Extensions", tuple(map(resolve_name, class_names)), {})
    globals()[name] = combined  # vLLM may ask again, and must get the same class
    return combined

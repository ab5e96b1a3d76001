"""Changes to vLLM's own code, which one worker extension applies inside the engine's processes.

vLLM imports the class named by `worker_extension_cls` in each of its processes, which may be on
other machines, before it builds the model. So that name itself carries the list of patches.
"""

from collections.abc import Iterable

NAME_PREFIX = "applying="


def extension_name(patches: Iterable[str], users_class: str = "") -> str:
    """Names a class that applies these patches, and inherits from the user's own extension."""
    # vLLM takes all before the last dot for the module.
    return f"{__name__}.extension.{NAME_PREFIX}{','.join(patches)};{users_class.replace('.', '/')}"

"""What the components of omnispool share, and its Python client."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from omnispool.errors import OmnispoolError

if TYPE_CHECKING:
    from omnispool.client import AsyncClient, Client

__all__ = ["AsyncClient", "Client", "OmnispoolError", "__version__"]
__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    # The clients are imported on first use, so that isolated processes do not load httpx.
    if name in ("Client", "AsyncClient"):
        return getattr(import_module("omnispool.client"), name)
    raise AttributeError(f"module 'omnispool' has no attribute {name!r}")

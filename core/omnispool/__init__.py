"""What the components of omnispool share, and its Python client."""

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from omnispool.errors import OmnispoolError

if TYPE_CHECKING:
    from omnispool.client import Client

__all__ = ["Client", "OmnispoolError", "__version__"]
__version__ = version("omnispool")


def __getattr__(name: str) -> Any:
    # Lazy, so that small helper processes can import this package without an HTTP stack.
    if name == "Client":
        from omnispool.client import Client

        return Client
    raise AttributeError(f"module 'omnispool' has no attribute {name!r}")

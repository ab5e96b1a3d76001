"""Serves the API under OMNISPOOL_ROOT_PATH, whether or not the proxy strips that prefix."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class UnderRootPath:
    """Middleware that adds the root path to requests that lack it, and to `Location` headers."""

    def __init__(self, app: ASGIApp, root_path: str) -> None:
        self._app, self._root = app, root_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["root_path"] = self._root
            if scope["path"] == self._root:
                scope["path"] += "/"
            elif not scope["path"].startswith(f"{self._root}/"):
                scope["path"] = self._root + scope["path"]

        async def relocating(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if headers.get("Location", "").startswith("/"):
                    headers["Location"] = self._root + headers["Location"]
            await send(message)

        await self._app(scope, receive, relocating)

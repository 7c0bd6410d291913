"""`Workbench`: the routes, and uvicorn on a thread."""

import contextlib
import json
import secrets
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from plugbay import Desk, Host, Model, PlugbayError, listening
from plugbay.bridge.messages import Send
from plugbay.desk.page import Page
from plugbay.workbench import ports, sockets
from plugbay.workbench.api import Api, ApiTab
from plugbay.workbench.gate import Gate
from plugbay_abi.limits import MIB

_STATIC = Path(__file__).with_name("static")
_MESSAGE_BYTES = 64 * MIB


class Workbench:
    """Serves the page on loopback until it is closed. `url` has the token, so keep it private.

    `desk` must be among the host's providers. `model` is as in a `Conversation`.
    """

    def __init__(
        self, host: Host, desk: Desk, *, port: int = 0, model: Model | str | None = None
    ) -> None:
        assets = _assets(desk)
        listener = ports.listen(host, port)
        self._keep_port = partial(ports.keep, host, listener.getsockname()[1])
        self._pages: set[Page] = set()
        self.token = secrets.token_urlsafe(32)
        self.origin = listening.url(listener)
        self.url = f"{self.origin}/#token={self.token}"  # A browser sends no fragment anywhere.
        self._api = Api(host, desk, model)
        app = Starlette(routes=_routes(self._api, partial(_DeskTab, desk, self._pages), assets))
        config = uvicorn.Config(
            Gate(app, listening.host_names(listener), self.token),
            log_config=None,
            access_log=False,
            lifespan="off",
            proxy_headers=False,
            ws=WebSocketsSansIOProtocol,
            ws_max_size=_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Drop every tab, and stop the runs that they began."""
        if any(page.has_unsaved_edits for page in list(self._pages)):
            with contextlib.suppress(PlugbayError):  # The tab still names the port.
                self._keep_port()
        self._server.should_exit = True
        self._thread.join()
        self._api.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _DeskTab:
    def __init__(self, desk: Desk, pages: set[Page], send: Send) -> None:
        self._page = desk.connect(send)
        self._pages = pages
        pages.add(self._page)

    def receive(self, text: str) -> None:
        """orjson refuses half a character, and an edit with one must be answered by its number."""
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            message = None
        self._page.receive(message)

    def close(self) -> None:
        self._pages.discard(self._page)
        self._page.close()


def _routes(
    api: Api, desk_tab: Callable[[Send], _DeskTab], assets: list[tuple[str, Path]]
) -> list[BaseRoute]:
    return [
        _served("/", _STATIC / "index.html"),
        WebSocketRoute("/api", partial(sockets.carry, connect=partial(ApiTab, api))),
        WebSocketRoute("/desk", partial(sockets.carry, connect=desk_tab)),
        Route("/upload", api.uploads.receive, methods=["POST"]),
        Route("/download/{ticket}", api.downloads.send),
        *(_served(f"/static/{name.strip('/')}", path) for name, path in assets),
        _served("/static", _STATIC),
    ]


def _assets(desk: Desk) -> list[tuple[str, Path]]:
    """The longest prefix first, since the first that matches is taken."""
    return sorted(desk.assets().items(), key=lambda asset: -len(asset[0]))


def _served(url: str, path: Path) -> BaseRoute:
    if path.is_dir():
        return Mount(url, StaticFiles(directory=path))

    async def file(request: Request) -> FileResponse:
        return FileResponse(path)

    return Route(url, file)

"""The host's indexes, as a build in the sandbox sees them.

It serves an index's pages and the files that they link to, and nothing else. So a build reaches
no other address, sends nothing but names, and never learns an index's password.
"""

import base64
import contextlib
import html
import os
import re
import shutil
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit

_PAGE = re.compile(r"/(\w+)/index/(\d+)/([A-Za-z0-9][\w.-]*)/?", re.A)
_FILE = re.compile(r"/(\w+)/file/(\d+)/[^/]+?(\.metadata)?", re.A)
_LINK = re.compile(r"""(?i)(<a\b[^>]*?\bhref=)(?:"([^"]*)"|'([^']*)')""")
_PATIENCE_S = 60


class _Mirror(ThreadingHTTPServer):
    def __init__(self, indexes: list[str]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.token = os.urandom(16).hex()  # Other users of this machine can reach the port.
        self.indexes = indexes
        self.files: dict[str, str] = {}

    def page(self, index: str, project: str) -> bytes:
        url = f"{index.rstrip('/')}/{project}/"
        with self.fetch(url + "index.html" * url.startswith("file:")) as response:
            base, text = response.url, response.read().decode(errors="replace")

        def local(link: re.Match[str]) -> str:
            target, fragment = urldefrag(urljoin(base, html.unescape(link[2] or link[3] or "")))
            if urlsplit(target).scheme not in ("http", "https", urlsplit(url).scheme):
                return f'{link[1]}""'
            number = str(int.from_bytes(os.urandom(8)))
            self.files[number] = target
            name = quote(unquote(urlsplit(target).path.rpartition("/")[2]))
            return f'{link[1]}"/{self.token}/file/{number}/{name}#{html.escape(fragment)}"'

        return _LINK.sub(local, re.sub(r"(?i)<base\b[^>]*>", "", text)).encode()

    def fetch(self, url: str) -> Any:
        parts = urlsplit(url)
        address = parts.netloc.rpartition("@")[2]
        request = urllib.request.Request(parts._replace(netloc=address).geturl())
        request.add_header("Accept", "text/html, */*;q=0.1")
        for index in map(urlsplit, self.indexes):
            login, _, its_address = index.netloc.rpartition("@")
            if login and (index.scheme, its_address) == (parts.scheme, address):
                pair = unquote(login if ":" in login else f"{login}:").encode()
                request.add_unredirected_header(
                    "Authorization", f"Basic {base64.b64encode(pair).decode()}"
                )
        return urllib.request.urlopen(request, timeout=_PATIENCE_S)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """The build hears of it, by the closed connection."""


class _Handler(BaseHTTPRequestHandler):
    server: _Mirror
    timeout = _PATIENCE_S

    def do_GET(self) -> None:
        mirror, page, file = self.server, _PAGE.fullmatch(self.path), _FILE.fullmatch(self.path)
        try:
            if page and page[1] == mirror.token:
                text = mirror.page(mirror.indexes[int(page[2])], page[3])
                self._begin("text/html", str(len(text)))
                self.wfile.write(text)
            elif file and file[1] == mirror.token:
                with mirror.fetch(mirror.files[file[2]] + (file[3] or "")) as response:
                    self._begin("application/octet-stream", response.headers["Content-Length"])
                    shutil.copyfileobj(response, self.wfile)
            else:
                self.send_error(404)
        except urllib.error.HTTPError as error:
            with error:
                self.send_error(error.code)
        except urllib.error.URLError as error:
            self.send_error(404 if isinstance(error.reason, FileNotFoundError) else 502)

    def do_HEAD(self) -> None:
        self.send_error(405)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _begin(self, kind: str, length: str | None) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        if length:
            self.send_header("Content-Length", length)
        self.end_headers()


@contextlib.contextmanager
def serving(indexes: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Its HOST:PORT, and its URL for each index."""
    with _Mirror(indexes) as mirror:
        threading.Thread(target=mirror.serve_forever, args=[0.01], daemon=True).start()
        where = f"127.0.0.1:{mirror.server_port}"
        try:
            yield where, [f"http://{where}/{mirror.token}/index/{n}" for n in range(len(indexes))]
        finally:
            mirror.shutdown()

"""Fetching one commit of a git repository. Nothing is checked out, so no hook or filter runs."""

import os
import re
import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

from plugbay.errors import PackageError
from plugbay.packages import archives

_GITHUB_PAGE = re.compile(r"(https://github\.com/[^/]+/[^/]+)/(?:tree|blob)/([^/]+)/?(.*)")
_ADDRESS = re.compile(r"((?:\w+://[^/]*|[^/:]+:)[^@]*)(?:@(.+))?")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_AS_COMMITTED = "* -export-ignore -export-subst -filter -text -ident -working-tree-encoding\n"
_PROTOCOLS = "file:git:http:https:ssh"


class Address(NamedTuple):
    url: str
    revision: str
    folder: str

    @classmethod
    def parse(cls, text: str) -> "Address":
        """`URL[@REVISION][#subdirectory=FOLDER]` as in pip, `URL#REVISION`, or a GitHub page."""
        rest, _, fragment = text.removeprefix("git+").partition("#")
        if page := _GITHUB_PAGE.fullmatch(rest):
            return cls(page[1], page[2], unquote(page[3]).removesuffix("SKILL.md").strip("/"))
        found = _ADDRESS.fullmatch(rest)
        url, revision = found.groups() if found else (rest, None)
        folder = parse_qs(fragment).get("subdirectory", [""])[0].removeprefix("./").strip("/")
        return cls(url, revision or ("" if "=" in fragment else fragment) or "HEAD", folder)

    @property
    def origin(self) -> str:
        """The same for every revision, and with no password."""
        url = _CREDENTIALS.sub("", self.url) if self.url.startswith("http") else self.url
        return url + (f"#subdirectory={self.folder}" if self.folder else "")

    @property
    def name(self) -> str:
        return re.split("[/:]", self.folder or self.url.rstrip("/"))[-1].removesuffix(".git")


def export(address: Address, scratch: Path, target: Path) -> None:
    try:
        _export(address, scratch / "repository", [], target)
    except PackageError as error:
        # A fetch, unlike a clone, does not adopt the server's kind of hash.
        if not (kind := re.search(r"mismatched algorithms: .*server (sha\d+)", error.message)):
            raise
        _export(address, scratch / kind[1], [f"--object-format={kind[1]}"], target)


def _export(address: Address, repository: Path, options: list[str], target: Path) -> None:
    try:
        _run(address, ["init", "--bare", "--template=", *options, str(repository)])
    except FileNotFoundError:
        message = "installing from a URL needs git, which is not on PATH"
        raise PackageError("fetch_failed", message, "Install git.") from None
    (repository / "info").mkdir()
    (repository / "info/attributes").write_text(_AS_COMMITTED)
    inside = [f"--git-dir={repository}"]
    wanted = ["--no-tags", "--", address.url, address.revision]
    commit = "FETCH_HEAD"
    try:
        _run(address, [*inside, "fetch", "--depth=1", *wanted])
    except PackageError as error:
        if re.fullmatch("[0-9a-f]{7,64}", address.revision):  # No server looks up a short hash.
            commit, wanted = address.revision, ["--", address.url, "refs/heads/*:refs/heads/*"]
        elif "shallow" not in error.message:  # which a plain web server cannot do
            raise
        _run(address, [*inside, "fetch", *wanted])
    folder = f"{commit}:{address.folder}"
    _run(address, [*inside, "ls-tree", folder])
    with _start([*inside, "archive", "--format=tar", folder], subprocess.PIPE) as git:
        assert git.stdout is not None
        try:
            archives.unpack_tar(git.stdout, "r|", target)
        except tarfile.TarError:
            git.wait()
        except BaseException:
            git.kill()
            raise
        _check(address, git)


def _run(address: Address, arguments: list[str]) -> None:
    with _start(arguments, subprocess.DEVNULL) as git:
        _check(address, git)


def _start(arguments: list[str], stdout: int) -> "subprocess.Popen[bytes]":
    # Inside a git hook these name the caller's own repository.
    own = ("GIT_DIR", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in own}
    environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": _PROTOCOLS, "LC_ALL": "C"}
    command = ["git", "-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60", *arguments]
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE, env=environment
    )


def _check(address: Address, git: "subprocess.Popen[bytes]") -> None:
    said = " ".join(git.communicate()[1].decode(errors="replace").split())[-1000:]
    if git.returncode != 0:
        message = f"git could not fetch {address.origin}: {_CREDENTIALS.sub('', said)}"
        hint = "Write URL, URL@REVISION or URL#subdirectory=FOLDER. The URL must be a repository's."
        raise PackageError("fetch_failed", message, hint)

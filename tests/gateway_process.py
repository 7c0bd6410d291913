"""A real `plugbay serve`, on a port of its own."""

import contextlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from plugbay.server.store import Store
from support import COMMAND


@dataclass
class Gateway:
    url: str
    home: Path
    log: Path
    process: subprocess.Popen

    def account(self, name, credits):
        """Add an account, and return a token for it."""
        with self.store() as store:
            store.add_account(name, "acme")
            store.credit(name, credits)
            return store.new_token(name)[1]

    def balance(self, name):
        with self.store() as store:
            return store.account(name).balance

    def charges(self, name):
        with self.store() as store:
            return [entry for entry in store.ledger(name) if entry.kind == "charge"]

    def store(self):
        return contextlib.closing(Store(self.home))


@contextlib.contextmanager
def serving(folder, models, env, options=()):
    """`folder` is the server's home. It has no provider's key or address but those in `env`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI", "ANTHROPIC"))}
    command = [*COMMAND, "--home", folder, "serve", "--port", "0", *options]
    command += [f"--model={model}" for model in models]
    log = folder / "serve.log"
    with (
        log.open("ab") as errors,
        subprocess.Popen(
            command, env=inherited | dict(env), stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process,
    ):
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:"), log.read_text()
            yield Gateway(url, folder, log, process)
        finally:
            process.kill()

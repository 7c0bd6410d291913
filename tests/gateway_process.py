"""A real `plugbay serve`, on a port of its own."""

import contextlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from plugbay.server import accounts, credits
from plugbay.server.store import Store
from support import COMMAND


@dataclass
class Gateway:
    url: str
    home: Path
    log: Path
    process: subprocess.Popen
    key: Path
    database: str | None

    def account(self, name, balance):
        """Add an account, and return a token for it."""
        with self.store() as store:
            accounts.add(store, name, "acme")
            credits.give(store, name, balance)
            return accounts.new_token(store, name)[1]

    def balance(self, name):
        with self.store() as store:
            return accounts.find(store, name).balance

    def charges(self, name):
        with self.store() as store:
            return [entry for entry in credits.ledger(store, name) if entry.kind == "charge"]

    def store(self):
        return contextlib.closing(Store(self.home, self.database, key_file=self.key))


@contextlib.contextmanager
def serving(folder, models, env, options=(), database=None, port=0):
    """`folder` is the server's home. It has no provider's key or address but those in `env`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI", "ANTHROPIC"))}
    command = [*COMMAND, "--home", folder, "serve", "--port", str(port), *options]
    key = folder.with_name(f"{folder.name}.key")
    inherited |= {"PLUGBAY_KEY_FILE": str(key), "PLUGBAY_DATABASE": database or ""}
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
            yield Gateway(url, folder, log, process, key, database)
        finally:
            process.kill()

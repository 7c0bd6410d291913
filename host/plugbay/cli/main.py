import importlib
import sys
from pathlib import Path

import click

from plugbay import PlugbayError, RecordsError
from plugbay.cli import output
from plugbay.cli.shared import Exit

# Each command's module and function. Importing only the one in use keeps the start quick.
_COMMANDS = {
    "packages": "install list_ show remove",
    "call": "call",
    "run": "run",
    "skills": "skills",
    "pending": "pending approve answer cancel stop",
    "grants": "grants grant revoke files secret",
    "signing": "pack publisher",
    "journal": "journal",
    "home": "doctor backup key",
    "chat": "chat chats",
    "authoring": "new check test conform",
    "serving": "mcp bridge",
    "workbench": "workbench",
    "login": "login logout",
    "cloud": "connect cloud",
    "server": "serve",
    "admin": "admin",
    "demo": "demo",
}
_PLACES = {
    name.rstrip("_"): (module, name)
    for module, names in _COMMANDS.items()
    for name in names.split()
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_PLACES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _PLACES:
            return None
        module, name = _PLACES[cmd_name]
        command: click.Command = getattr(importlib.import_module(f"plugbay.cli.{module}"), name)
        return command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--home", type=click.Path(path_type=Path), help="The home. [default: $PLUGBAY_HOME]")
@click.version_option(package_name="plugbay")
@click.pass_context
def cli(context: click.Context, home: Path | None) -> None:
    """Run plugin packages and skills in a sandbox, with strict validation and an encrypted journal.

    \b
    Exit codes: 0 success, 1 the call or check failed, 2 bad usage or input file,
    3 host or install error, 4 pending, 5 partial, 6 unknown, 7 cancelled, 130 Ctrl-C.
    `run` has its script's exit code.
    """
    context.obj = home


def command_line() -> None:
    try:
        sys.exit(cli.main(prog_name="plugbay", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(Exit.USAGE)
    except click.Abort:
        sys.exit(Exit.INTERRUPTED)
    except OSError as error:
        output.say(f"{error}. Any call that was made is in the journal.", err=True, fg="red")
        sys.stdout = None  # What it still buffers would fail again at exit.
        sys.exit(Exit.HOST)
    except PlugbayError as error:
        output.failure(error, as_json="--json" in sys.argv)
        usage = isinstance(error, RecordsError) or error.code == "invalid_option"
        sys.exit(Exit.USAGE if usage else Exit.HOST)

import sys
from pathlib import Path

import click

from plugbay import PlugbayError, RecordsError
from plugbay.cli import call, demo, home, journal, output, packages, run, skills
from plugbay.cli.shared import Exit


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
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


for command in (
    *(packages.install, packages.list_, packages.show, packages.remove),
    *(skills.skills, run.run),
    *(call.call, journal.journal, home.doctor, home.backup, home.key, demo.demo),
):
    cli.add_command(command)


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

"""The `firstfault` command."""

import gc
import os
import sys
from importlib import import_module

import click

from ..model.errors import FirstfaultError
from ..model.text import printable, suggestion

# In the order of --help. A command's module is imported only when it is needed, so that `analyze` starts quickly.
_MODULES = {
    "analyze": "analyze",
    "demo": "demo",
    "worker": "worker",
    "ship": "ship",
    "watch": "watch",
    "alert": "alert",
    "serve": "serve",
    "fleet": "fleet",
    "verify": "verify",
    "collect": "collect",
    "advise": "advise",
    "record": "recordings",
    "replay": "recordings",
    "rules": "rules",
    "doctor": "doctor",
    "simulate": "simulate",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            raise FirstfaultError(f"There is no command {cmd_name!r}{suggestion(cmd_name, _MODULES)}; see --help.")
        command: click.Command = getattr(import_module(f".{_MODULES[cmd_name]}", __package__), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="firstfault", message="firstfault %(version)s")
def cli() -> None:
    """Find the first fault in a failed distributed GPU training job.

    \b
    Try:  firstfault analyze slurm-4711.out
    """


def main() -> None:
    # Records are short-lived and hold no cycles, so frequent collections would only rescan the evidence.
    gc.set_threshold(100_000, 50, 50)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        sys.exit(cli.main(prog_name="firstfault", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(2)
    except (click.ClickException, FirstfaultError) as error:
        report(error.format_message() if isinstance(error, click.ClickException) else str(error))
        sys.exit(2)
    except click.Abort:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(141)
    finally:
        gc.freeze()  # or the interpreter would scan everything once more as it exits


def report(sentence: str) -> None:
    click.echo(f"firstfault: {printable(sentence.replace(chr(10), ' '))}", err=True)

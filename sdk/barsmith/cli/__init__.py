"""The `barsmith` command. Each subcommand is a file of its own, imported only when it runs."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from barsmith.core.config import suggest
from barsmith.core.dlls import explaining_dll_errors
from barsmith.core.errors import BarsmithError
from barsmith.learn.catalog import catalog, find_command


class Commands(click.Group):
    def main(self, args: Sequence[str] | None = None, *others: Any, **options: Any) -> Any:
        if args is None and os.name == "nt":
            # Windows shells expand nothing. Wildcards stay, since click would make several words of
            # `--bars EURUSD_*.csv`: the commands that take several files expand them.
            args = [os.path.expandvars(os.path.expanduser(word)) for word in sys.argv[1:]]  # noqa: PTH111
        return super().main(args, *others, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(catalog().parts("command"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        part = find_command(cmd_name)
        if part is None and not ctx.resilient_parsing:
            ctx.fail(f"Unknown command '{cmd_name}'{suggest(cmd_name, self.list_commands(ctx))}")
        return part.load() if part else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, part.help) for name, part in sorted(catalog().parts("command").items())]
            )

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # a Windows pipe cannot spell every file name
                stream.reconfigure(errors="backslashreplace")
        try:
            with explaining_dll_errors():
                return super().invoke(ctx)
        except BarsmithError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            subject = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{subject}{error.strerror or error}.") from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="barsmith")
def main() -> None:
    """Train trading strategies on your bars, export one ONNX file, serve it over gRPC."""
    atexit.register(gc.freeze)  # or Python's last collection takes most of a second, with torch loaded

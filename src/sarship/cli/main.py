"""The entry point. Commands import heavy libraries lazily, so that `--help` is fast."""

import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from sarship.cli.arguments import Command
from sarship.cli.terminal import configure_logging, configure_streams, print_error
from sarship.core.errors import SarshipError

# Each has a module here, with a function `run_<name>`.
_COMMAND_NAMES = (
    *("detect", "search", "report", "demo", "info", "prepare"),
    *("dataset", "train", "evaluate", "ablate", "export", "models"),
)

# rasterio and pyogrio import these whenever they are installed, though `detect` uses none.
_UNUSED_PACKAGES = ("boto3", "geopandas", "pandas", "pyarrow")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for name in _COMMAND_NAMES:
    app.command(name, cls=Command)(getattr(import_module(f"sarship.cli.{name}"), f"run_{name}"))


@app.callback(invoke_without_command=True)
def _handle_root_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Find ships in radar (SAR) satellite images. Try: sarship demo"""
    if version:
        from importlib import metadata

        print(f"sarship {metadata.version('sarship')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main() -> None:
    gc.set_threshold(50_000)  # imports allocate many objects and no garbage
    if sys.argv[1:2] == ["detect"]:
        for package in _UNUSED_PACKAGES:
            sys.modules.setdefault(package, None)  # type: ignore[arg-type]
    status = run_command(sys.argv[1:])
    if "torch" not in sys.modules:  # whose bindings would report frozen objects as leaks
        gc.freeze()  # skips the full collection at exit
    sys.exit(status)


def run_command(arguments: list[str]) -> int:
    """Run a command and return its exit status. Errors are printed as one line."""
    configure_streams()
    configure_logging()
    try:
        return app(arguments, prog_name="sarship", standalone_mode=False) or 0
    except SarshipError as error:
        print_error(error)
    except OSError as error:  # a full disk, a locked file
        print_error(f"{error.filename}: {error.strerror}" if error.filename else error)
    except typer.TyperException as error:
        print_error(f"{error.format_message()} (see --help)")
        return 2
    return 1

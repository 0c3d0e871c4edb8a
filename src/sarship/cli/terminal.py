"""Messages and progress bars, all on standard error."""

import io
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sarship.core.errors import MissingExtraError
from sarship.core.progress import Progress, logger
from sarship.core.text import escape_control_characters

_BAR_DELAY_S = 0.5
_LINE_INTERVAL_S = 30.0


def print_message(message: str) -> None:
    print(escape_control_characters(message), file=sys.stderr, flush=True)


def print_error(error: Exception | str) -> None:
    print_message(f"error: {error}")


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


def configure_streams() -> None:
    """Print characters that the terminal's encoding lacks as escape sequences."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def configure_logging() -> None:
    logger.handlers, logger.propagate = [_MessageHandler()], False
    logger.setLevel(logging.INFO)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a callback that draws a progress bar on a terminal, or else prints periodic lines."""
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    from rich import console, progress

    columns = [
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    ]
    bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
    task, start_s = bar.add_task("", total=1), time.monotonic()

    def update_bar(description: str, fraction: float) -> None:
        bar.update(task, description=escape_control_characters(description), completed=fraction)
        if time.monotonic() - start_s > _BAR_DELAY_S:
            bar.start()

    try:
        yield update_bar
    finally:
        if bar.live.is_started:
            bar.stop()


class _ProgressLines:
    def __init__(self) -> None:
        self._last_print_s = time.monotonic()

    def __call__(self, description: str, fraction: float) -> None:
        if time.monotonic() - self._last_print_s > _LINE_INTERVAL_S:
            self._last_print_s = time.monotonic()
            print_message(f"{fraction:4.0%} {description}")


@contextmanager
def require_train_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}, from the train extra; "
            "run `pip install '.[train]'` in sarship's source directory"
        ) from None

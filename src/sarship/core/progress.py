"""Progress callbacks and the logger. The library itself prints nothing."""

import logging
from collections.abc import Callable

#: Called with a task description and the completed fraction (0 to 1).
Progress = Callable[[str, float], None]

#: Messages for the user: assumptions and warnings.
logger = logging.getLogger("sarship")


def ignore_progress(_task: str, _fraction: float) -> None:
    """The default `Progress` callback, which does nothing."""

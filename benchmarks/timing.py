"""Timing whole processes, on Linux or macOS."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

ULTRALYTICS_PEER = Path(__file__).with_name("ultralytics_peer.py")
_REPEATS = 5


class Row(NamedTuple):
    name: str
    seconds: float
    peak_mb: float
    #: The number of 800 px tiles that the peer would process for this input.
    tile_count: int = 0
    result: str = ""


def time_sarship(*arguments: object) -> tuple[float, float]:
    return time_process(sys.executable, "-m", "sarship", *arguments)


def measure_median(
    timer: Callable[..., tuple[float, float]], *arguments: object
) -> tuple[float, float]:
    """The median seconds and the peak megabytes, after a run that warms the caches."""
    seconds, megabytes = zip(*[timer(*arguments) for _ in range(1 + _REPEATS)][1:], strict=True)
    return statistics.median(seconds), max(megabytes)


def time_process(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of a whole process."""
    command = list(map(str, arguments))
    started = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    messages = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{messages}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, usage.ru_maxrss * bytes_per_unit / 1e6


def run_in_subprocess(function: Callable[..., Any], *arguments: object) -> Any:
    """Call `function` in a subprocess, since later children would inherit this one's peak RSS."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def count_tiles(height: int, width: int) -> int:
    from sarship.inference.tiling import TilingConfig

    return len(TilingConfig().compute_spans(height)) * len(TilingConfig().compute_spans(width))

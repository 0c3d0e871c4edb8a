"""Sizing of thread pools."""

import os

_MAX_THREADS = 16


def get_thread_count() -> int:
    return min(os.process_cpu_count() or 1, _MAX_THREADS)

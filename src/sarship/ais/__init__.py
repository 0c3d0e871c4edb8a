"""Matching of detections to AIS position reports. Importing this package loads no database."""

from sarship.ais.logs import (
    AisInput,
    AisLogs,
    MatchResult,
    compute_input_fingerprint,
    describe_input,
    is_table,
    list_local_files,
)

__all__ = [
    "AisInput",
    "AisLogs",
    "MatchResult",
    "compute_input_fingerprint",
    "describe_input",
    "is_table",
    "list_local_files",
]

"""The values of `ais_reason`: why an unmatched ship is `unknown` rather than `dark`."""

from typing import NamedTuple


class Reason(NamedTuple):
    #: Follows a count in a summary line.
    phrase: str
    explanation: str


UNKNOWN_REASONS = {
    "log_unpublished": Reason(
        "on a day whose AIS log is not published",
        "The provider has not published the AIS log of this day.",
    ),
    "time_mismatch": Reason(
        "with mismatched AIS times",
        "The AIS times do not fit the image: the log or --time may be in local time.",
    ),
    "beside_matched_ship": Reason(
        "beside a matched ship",
        "This may be a part of the matched ship beside it, or the true source of its AIS reports.",
    ),
    "near_unmatched_vessel": Reason(
        "near an unmatched AIS vessel",
        "This may be a nearby AIS vessel whose position is too uncertain for a match.",
    ),
    "outside_log_period": Reason(
        "outside the AIS log's period",
        "The AIS log does not span the acquisition time.",
    ),
    "log_incomplete": Reason(
        "with an incomplete AIS log",
        "The AIS log is truncated or partly unreadable, so this ship's reports may be missing.",
    ),
    "sparse_reports": Reason(
        "where AIS reports are too sparse",
        "Nearby vessels have so few reports that a broadcasting ship could be missing.",
    ),
    "outside_coverage": Reason(
        "outside the AIS log's coverage",
        "No vessels were received around this position at the acquisition time.",
    ),
    "reception_gap": Reason(
        "in an AIS reception gap",
        "The tracks of other vessels stop when they enter this area.",
    ),
}

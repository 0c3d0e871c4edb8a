"""Results as text: terminal and notebook tables, and the summary line."""

import html
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from typing import Any

from sarship.core.records import FIELDS, Detection
from sarship.core.text import escape_control_characters
from sarship.outputs.layers import ResultSet, get_encoded_chip, get_status

#: The compact table's columns and their format specifications; the last are dropped first.
_COMPACT_COLUMNS = {
    **{"id": "", "status": "", "score": ".2f", "lat": ".4f", "lon": ".4f", "x": ".0f", "y": ".0f"},
    **{"length_m": ".0f", "vessel": "", "zone": "", "ais_reason": "", "contrast_db": ".0f"},
    "heading_deg": ".0f",
}
_MAX_CELL_LENGTH = 20
_NOTEBOOK_ROW_COUNT = 20
_MAX_LISTED_ZONES = 3


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Align the first column left, and the others right."""
    lines = [
        [escape_control_characters("" if cell is None else str(cell)) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:], strict=True)]).rstrip()
        for first, *rest in lines
    )


def format_detections_table(ships: ResultSet, max_width: int | None = None) -> str:
    """Format every field that has a value; or, within `max_width` columns, the main ones."""
    if max_width is not None:
        return _format_compact_table(list(ships), max_width)
    rows = [ship.as_dict() for ship in ships]
    required = FIELDS[: FIELDS.index("lon")]
    names = [n for n in FIELDS if n in required or any(row[n] is not None for row in rows)]
    return format_table(names, [[row[name] for name in names] for row in rows])


def _format_compact_table(ships: Sequence[Detection], max_width: int) -> str:
    """Print each source once, above its rows. Widths are in terminal cells, not characters."""
    from rich.cells import cell_len, chop_cells

    header, rows = _build_compact_rows(ships)
    widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
    while sum(widths) + 2 * len(widths) > max_width:
        widths.pop()

    def format_line(cells: Sequence[str]) -> str:
        pairs = zip(cells, widths, strict=False)
        return "".join(" " * (2 + width - cell_len(cell)) + cell for cell, width in pairs).rstrip()

    lines = []
    for source, group in groupby(zip(ships, rows, strict=True), lambda pair: pair[0].source):
        lines += [*chop_cells(escape_control_characters(source), max_width), format_line(header)]
        lines += [format_line(cells) for _, cells in group]
    return "\n".join(lines)


def _build_compact_rows(ships: Iterable[Detection]) -> tuple[list[str], list[list[str]]]:
    def format_cell(value: Any, specification: str) -> str:
        text = "" if value is None else escape_control_characters(format(value, specification))
        return text if len(text) <= _MAX_CELL_LENGTH else text[: _MAX_CELL_LENGTH - 3] + "..."

    rows = [ship.as_dict() for ship in ships]
    for row in rows:
        row |= {"status": get_status(row), "vessel": row["ais_name"] or row["mmsi"]}
        if row["lon"] is None:
            row |= {axis: (row[f"{axis}_min"] + row[f"{axis}_max"]) / 2 for axis in "xy"}
    names = [name for name in _COMPACT_COLUMNS if any(row.get(name) is not None for row in rows)]
    return names, [[format_cell(row.get(n), _COMPACT_COLUMNS[n]) for n in names] for row in rows]


def format_html_table(ships: ResultSet) -> str:
    """Format the summary line and the first rows with their chips, for a notebook."""
    shown = list(islice(ships, _NOTEBOOK_ROW_COUNT))
    header, rows = _build_compact_rows(shown)
    lines = [
        "<tr><th></th>" + "".join(f"<th>{name}</th>" for name in [*header, "source"]) + "</tr>"
    ]
    for ship, cells in zip(shown, rows, strict=True):
        chip = get_encoded_chip(ships, ship.source, ship.id)
        data = chip and b64encode(chip.jpeg).decode()
        image = f'<img height="56" alt="" src="data:image/jpeg;base64,{data}">' if chip else ""
        texts = map(html.escape, [*cells, escape_control_characters(ship.source)])
        lines.append("<tr>" + "".join(f"<td>{cell}</td>" for cell in [image, *texts]) + "</tr>")
    omitted_count = sum(1 for _ in ships) - len(shown)
    footer = f"<p>and {omitted_count:,} more</p>" if omitted_count else ""
    return f"<p>{html.escape(format_summary(ships))}</p><table>{''.join(lines)}</table>{footer}"


def format_summary(ships: ResultSet, scope: str = "") -> str:
    """Format the counts and the coverage as a sentence; `scope` follows the number of ships."""
    labels = Counter(row.label for row in ships)
    statuses = Counter(row.ais_status for row in ships if row.label == "ship")
    reasons = format_ais_reasons(ships)
    counts = {
        "matched to AIS": statuses["matched"],
        "dark": statuses["dark"],
        "unknown" + f" ({reasons})" * bool(reasons): statuses["unknown"],
    }
    other_counts = {
        "ghost" + "s" * (labels["ghost"] != 1): labels["ghost"],
        "fixed": labels["fixed"],
        "rejected": labels["rejected"],
        "on AIS but not detected": len(ships.undetected),
    }
    text = f"Found {labels['ship']} ship{'s' * (labels['ship'] != 1)}{scope}"
    for prefix, group in ((": ", counts), ("; also ", other_counts)):
        if any(group.values()):
            text += prefix + ", ".join(f"{count} {name}" for name, count in group.items() if count)
    return "; ".join(filter(None, [text, format_coverage(ships)]))


def format_ais_reasons(ships: ResultSet) -> str:
    """Count the ships whose AIS status is unknown, by cause."""
    counts = Counter(row.ais_reason for row in ships if row.label == "ship" and row.ais_reason)
    if not counts:
        return ""
    from sarship.ais.reasons import UNKNOWN_REASONS  # lazily, for start-up time

    phrases = {key: reason.phrase for key, reason in UNKNOWN_REASONS.items()}
    return ", ".join(f"{count} {phrases.get(key, key)}" for key, count in counts.most_common())


def format_coverage(ships: ResultSet) -> str:
    """State the searched fraction of the AOI and the zones. Empty if there are neither."""
    areas = {"the AOI": [i.coverage for i in ships.images if i.coverage is not None]}
    zone_names = [zone.name for zone in ships.zones]
    if not (len(zone_names) == 1 and areas["the AOI"] and zone_names[0].casefold() == "aoi"):
        for row in ships.summary:
            if row.zone in zone_names and row.coverage is not None:
                areas.setdefault(row.zone, []).append(row.coverage)
    # The least covered come first, since they are the ones that could pass for empty.
    ranges = sorted((min(v), max(v), name) for name, v in areas.items() if v)
    parts = [
        " to ".join(dict.fromkeys(map(format_percentage, bounds))) + f" of {name}"
        for *bounds, name in ranges[:_MAX_LISTED_ZONES]
    ]
    if (remaining_count := len(ranges) - len(parts)) > 0:
        minimum = format_percentage(ranges[_MAX_LISTED_ZONES][0])
        parts.append(f"{minimum} or more of {remaining_count} other{'s' * (remaining_count > 1)}")
    prefix = "water searched" + " per input" * (len(ships.images) > 1)
    return f"{prefix}: {', '.join(parts)}" if parts else ""


def format_percentage(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.01 else f"{fraction:.0%}"

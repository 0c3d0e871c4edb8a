"""The report's template, styles, scripts and data, assembled into one HTML file."""

import hashlib
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import msgspec

from sarship.core.files import write_atomically
from sarship.core.text import escape_control_characters
from sarship.outputs.formats import check_output_path
from sarship.outputs.layers import STATUSES, ResultSet, assign_short_names, list_sources
from sarship.outputs.report.data import build_data, build_rows, build_scenes, drop_excess_chips
from sarship.outputs.table import format_ais_reasons, format_coverage, format_percentage

_LEAFLET = "vendor/leaflet/leaflet"
_STYLES = ("page", "map", "list", "print")
#: ES modules in dependency order. Bundling puts them in one scope, so top-level names are unique.
_SCRIPTS = (
    *("text", "geometry", "data", "markers", "layers", "map"),
    *("card", "list", "timeline", "export", "filters", "main"),
)
_IMPORTS_AND_EXPORTS = re.compile(r"^import [^;]*;\n|^export ", re.MULTILINE)
_MAX_SUMMARY_ROWS = 3000


def check_report_path(path: Path, *, overwrite: bool) -> None:
    check_output_path(path, (".html", ".htm"), overwrite=overwrite)


def write_report(ships: ResultSet, path: Path, *, overwrite: bool) -> None:
    """Write the report from what `ships` holds, without reading any input."""
    check_report_path(path, overwrite=overwrite)
    page = _render_page(ships)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(page.encode())


def _render_page(ships: ResultSet) -> str:
    import jinja2  # lazily: a search without a report does not need it

    scenes, rows = build_scenes(ships), build_rows(ships)
    dropped_chip_count = drop_excess_chips(rows)
    # Escaping "<" keeps the data from closing its script element.
    data = msgspec.json.encode(build_data(ships, scenes, rows), enc_hook=float)
    descriptions = {scene.imagery.properties.get("Description", "") for scene in scenes.values()}
    times = [time for scene in scenes.values() if (time := scene.time)]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "printable": escape_control_characters,
        "percentage": format_percentage,
        "digest": _compute_csp_digest,
    }
    return environment.from_string(_read_assets("assets/page.html")).render(
        scenes=list(scenes.values()),
        names=assign_short_names(list_sources(ships)),
        status_counts=Counter(row["status"] for row in rows),
        statuses=STATUSES,
        period=_format_period(times),
        coverage=format_coverage(ships),
        ais_reasons=format_ais_reasons(ships),
        summary=ships.summary if ships.zones or len(times) > 1 else (),
        max_summary_rows=_MAX_SUMMARY_ROWS,
        settings=ships.settings,
        note=" ".join(sorted(text for text in descriptions if text.startswith("Simulated"))),
        has_imagery=bool(ships.imagery),
        dropped_chip_count=dropped_chip_count,
        version=version("sarship"),
        data=data.replace(b"<", rb"\u003c").decode(),
        style=_read_assets(f"{_LEAFLET}.css", *(f"assets/{name}.css" for name in _STYLES)),
        library=f"/*\n{_read_assets('vendor/leaflet/LICENSE')}*/\n{_read_assets(f'{_LEAFLET}.js')}",
        script=_IMPORTS_AND_EXPORTS.sub("", _read_assets(*(f"assets/{n}.js" for n in _SCRIPTS))),
    )


def _format_period(times: Sequence[datetime]) -> str:
    """Format to the minute within one day, and otherwise to the day."""
    if not times:
        return ""
    first, last = min(times), max(times)
    if first.date() != last.date():
        return f"{first:%Y-%m-%d} to {last:%Y-%m-%d}"
    until = f" to {last:%H:%M}" if last - first > timedelta(minutes=1) else ""
    return f"{first:%Y-%m-%d %H:%M}{until} UTC"


def _read_assets(*names: str) -> str:
    return "\n".join(files(__package__).joinpath(name).read_text("utf-8") for name in names)


def _compute_csp_digest(code: str) -> str:
    return "sha256-" + b64encode(hashlib.sha256(code.encode()).digest()).decode()

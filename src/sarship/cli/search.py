"""`sarship search`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from sarship.cli.options import Json, Overwrite
from sarship.cli.terminal import print_message
from sarship.core.errors import OptionError
from sarship.core.files import check_writable, write_atomically
from sarship.core.text import escape_control_characters


def run_search(
    aoi: Annotated[str, Option(metavar="W,S,E,N|FILE", help="A box in degrees, or a vector file.")],
    start: Annotated[str, Option(metavar="DATE", help="First day or time, in UTC.")],
    end: Annotated[
        str | None, Option(metavar="DATE", help="Last day or time, inclusive. Default: now.")
    ] = None,
    catalog: Annotated[
        str,
        Option(metavar="NAME|URL", help="earth-search, planetary-computer, cdse or a STAC API."),
    ] = "earth-search",
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write the footprints as .geojson, which detect accepts."),
    ] = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """List the Sentinel-1 scenes of an area and a period."""
    from sarship.sources.catalog import search

    if output:
        if output.suffix.lower() not in (".geojson", ".json"):
            raise OptionError(f"Invalid --output {output}: the suffix must be .geojson or .json")
        check_writable(output, overwrite=overwrite)
    items = search(aoi, start, end, catalog=catalog)
    if output:
        collection = {"type": "FeatureCollection", "features": [i.as_feature() for i in items]}
        with write_atomically(output) as temporary_path:
            temporary_path.write_text(json.dumps(collection))
    if as_json:
        print(json.dumps([item.as_dict() for item in items]))
    elif items:
        rows = [("time (UTC)", "satellite", "orbit", "pol", "AOI", "id")]
        rows += [
            (
                f"{item.time:%Y-%m-%d %H:%M}",
                item.satellite or "",
                item.orbit_direction or "",
                ",".join(item.polarisations),
                f"{item.coverage:4.0%}",
                item.id,
            )
            for item in items
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = map(str.ljust, row, widths, strict=True)
            print(escape_control_characters("  ".join(cells).rstrip()))
    if items:
        print_message(f"{len(items)} scene{'s' * (len(items) > 1)}")
    else:
        print_message("No scenes found; widen --aoi or the dates, or try another --catalog")

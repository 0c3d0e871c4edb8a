"""`sarship info`"""

import json
from typing import Annotated, Any

from typer import Argument

from sarship.cli.options import Catalog, Json, Pol, Units
from sarship.core.text import escape_control_characters


def run_info(
    source: Annotated[
        str, Argument(metavar="INPUT", help="An image, a product, a URL or a STAC item.")
    ],
    pol: Pol = None,
    units: Units = None,
    catalog: Catalog = None,
    as_json: Json = False,
) -> None:
    """Show an input's format, bands, units, footprint and time."""
    from sarship.readers.description import describe_input
    from sarship.readers.opening import inspect_scene
    from sarship.sources.resolution import resolve_single_source

    unchecked_units: Any = units and units.lower()  # validated by the library
    resolved = resolve_single_source(source, catalog=catalog)
    with inspect_scene(resolved, pol=pol, units=unchecked_units) as scene:
        properties = describe_input(scene)
    if as_json:
        print(
            json.dumps({name.lower().replace(" ", "_"): text for name, text in properties.items()})
        )
        return
    width = max(map(len, properties))
    for name, text in properties.items():
        print(f"{name:{width}}  {escape_control_characters(text)}")

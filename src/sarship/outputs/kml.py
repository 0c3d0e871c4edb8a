"""KML, for Google Earth: one Folder element per layer, with points coloured by status."""

import html
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

from sarship.core.text import escape_control_characters
from sarship.outputs.layers import FORMAT_VERSION, STATUSES, VERSION_KEY, Layer, get_status

_NAMESPACE = "http://www.opengis.net/kml/2.2"
_TYPES: dict[type, str] = {bool: "bool", int: "int", float: "double"}
# Viewers parse a name as HTML, and differ on whether they decode entities in it.
_FULLWIDTH_BRACKETS = str.maketrans(
    "<>", "\N{FULLWIDTH LESS-THAN SIGN}\N{FULLWIDTH GREATER-THAN SIGN}"
)


def write_kml(layers: Sequence[Layer], path: Path) -> None:
    root = Element("kml", xmlns=_NAMESPACE)
    document = SubElement(root, "Document")
    for key, status in STATUSES.items():
        style = SubElement(document, "Style", id=key)
        _add_element(style, "IconStyle/color", "ff" + bytes.fromhex(status.colour[1:])[::-1].hex())
        _add_element(style, "BalloonStyle/text", "$[description]")
    version = _add_element(document, "ExtendedData/Data", name=VERSION_KEY)
    _add_element(version, "value", FORMAT_VERSION)
    for layer in layers:
        schema = SubElement(document, "Schema", name=layer.name, id=f"{layer.name}_fields")
        for name, type_ in layer.columns.items():
            SubElement(schema, "SimpleField", name=name, type=_TYPES.get(type_, "string"))
    for layer in layers:
        container = SubElement(document, "Folder")
        _add_element(container, "name", layer.name)
        container.extend([_build_placemark(row, f"#{layer.name}_fields") for row in layer.rows])
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _build_placemark(row: dict[str, Any], schema_url: str) -> Element:
    values = {
        name: escape_control_characters(str(int(value) if isinstance(value, bool) else value))
        for name, value in row.items()
        if value is not None
    }
    status = get_status(row)
    name = values.get("ais_name") or values.get("mmsi") or f"{STATUSES[status].title} {row['id']}"
    # The default balloon would show the values as HTML.
    cells = (f"<tr><td>{k}</td><td>{html.escape(v)}</td></tr>" for k, v in values.items())
    placemark = Element("Placemark")
    _add_element(placemark, "name", name.translate(_FULLWIDTH_BRACKETS))
    _add_element(placemark, "Snippet", STATUSES[status].title)
    _add_element(placemark, "description", f"<table>{''.join(cells)}</table>")
    _add_element(placemark, "styleUrl", f"#{status}")
    data = _add_element(placemark, "ExtendedData/SchemaData", schemaUrl=schema_url)
    for field, value in values.items():
        _add_element(data, "SimpleData", value, name=field)
    if row["lon"] is not None:
        _add_element(placemark, "Point/coordinates", f"{row['lon']:.6f},{row['lat']:.6f}")
    return placemark


def _add_element(parent: Element, tags: str, text: object = "", /, **attributes: str) -> Element:
    """Append nested elements; the innermost gets the text and the attributes."""
    for tag in tags.split("/"):
        parent = SubElement(parent, tag)
    parent.text = str(text)
    parent.attrib.update(attributes)
    return parent

"""The QML styles that QGIS applies to a result GeoPackage's layers."""

from typing import get_args, get_type_hints

from sarship.core.records import Detection
from sarship.outputs.layers import STATUSES

#: QGIS marker shapes that match the report's symbols.
_SHAPES = {
    "dark": "diamond",
    "unknown": "square",
    "undetected": "cross",
    "fixed": "triangle",
    "ghost": "cross2",
    "rejected": "line",
}
#: `get_status` as a QGIS expression, so that an edited label changes the symbol at once.
_STATUS_EXPRESSION = "if(coalesce(label, 'ship') = 'ship', coalesce(ais_status, 'ship'), label)"


def build_styles() -> dict[str, str]:
    """Return the QML document of each layer, by layer name."""
    markers = {key: _build_marker(key) for key in STATUSES}
    undetected = markers.pop("undetected")
    outlines = {key: _build_outline(STATUSES[key].colour) for key in markers}
    renderers = {
        "detections": _build_categories(_STATUS_EXPRESSION, markers) + _build_label_form(),
        "undetected": _build_single_symbol(undetected),
        "sarship_hulls": _build_categories("status", outlines),
        "sarship_footprints": _build_single_symbol(_build_outline("#5d7187")),
        "sarship_zones": _build_single_symbol(_build_outline("#009e73")),
    }
    return {name: f'<qgis version="3.22">{body}</qgis>' for name, body in renderers.items()}


def _build_marker(status: str) -> str:
    options = _format_options(
        name=_SHAPES.get(status, "circle"),
        color="0,0,0,0",
        outline_color=STATUSES[status].colour,
        outline_width="0.6",
        size="3.4",
    )
    return f'type="marker"><layer class="SimpleMarker">{options}</layer>'


def _build_outline(colour: str) -> str:
    options = _format_options(style="no", outline_color=colour, outline_width="0.4")
    return f'type="fill"><layer class="SimpleFill">{options}</layer>'


def _build_single_symbol(symbol: str) -> str:
    symbols = f'<symbols><symbol name="0" {symbol}</symbol></symbols>'
    return f'<renderer-v2 type="singleSymbol">{symbols}</renderer-v2>'


def _build_categories(expression: str, symbols: dict[str, str]) -> str:
    # The empty value is QGIS's category for all other values.
    categories = "".join(
        f'<category symbol="{key}" value="{key * (key != "rejected")}" '
        f'label="{STATUSES[key].title}" render="true"/>'
        for key in symbols
    )
    body = "".join(f'<symbol name="{key}" {symbol}</symbol>' for key, symbol in symbols.items())
    return (
        f'<renderer-v2 type="categorizedSymbol" attr="{expression}">'
        f"<categories>{categories}</categories><symbols>{body}</symbols></renderer-v2>"
    )


def _build_label_form() -> str:
    """Make `label` a drop-down list, which is "ship" for a new point."""
    labels = get_args(get_type_hints(Detection)["label"])
    choices = "".join(_format_options(**{label: label}) for label in labels)
    config = f'<Option type="Map"><Option name="map" type="List">{choices}</Option></Option>'
    return (
        '<fieldConfiguration><field name="label"><editWidget type="ValueMap">'
        f"<config>{config}</config></editWidget></field></fieldConfiguration>"
        '<defaults><default field="label" expression="\'ship\'"/></defaults>'
    )


def _format_options(**options: str) -> str:
    items = (f'<Option name="{k}" value="{v}" type="QString"/>' for k, v in options.items())
    return f'<Option type="Map">{"".join(items)}</Option>'

"""A scene's metadata as labelled text, for `sarship info` and the report."""

import numpy as np

from sarship.core.errors import BadInputError
from sarship.core.progress import logger
from sarship.geo.geodesy import wrap_longitude
from sarship.geo.georeference import MapGeoreference
from sarship.readers.scene import Scene, SceneMetadata
from sarship.readers.sentinel1.geocoding import RadarGeoreference

# Above the first pixel size only the largest ships show; above the second they are single pixels.
_COARSE_PIXEL_M, _MAX_PIXEL_M = 60, 90


def describe_input(scene: Scene) -> dict[str, str]:
    """Describe a scene from `inspect_scene`, with its assumptions and what prevents a search."""
    metadata = scene.metadata
    properties = {"Input": metadata.name} | describe_scene(metadata)
    if metadata.assumptions:
        properties["Guessed"] = ". ".join(metadata.assumptions)
    try:
        scene.open_bands()
        check_resolution(metadata)
    except BadInputError as error:
        properties["Cannot be searched"] = str(error).removeprefix(metadata.name).lstrip(": ")
    return properties


def describe_scene(metadata: SceneMetadata) -> dict[str, str]:
    properties = {**metadata.properties, "Size": f"{metadata.width:,} x {metadata.height:,} px"}
    if size_m := metadata.pixel_size_m:
        properties["Pixels"] = "{:.1f} x {:.1f} m".format(*size_m)
    if (georeference := metadata.georeference) is None:
        return properties | {"Placed by": "nothing, so its ships get no positions"}
    is_radar = isinstance(georeference, RadarGeoreference)
    properties["Placed by"] = "its orbit, at sea level" if is_radar else "control points"
    if isinstance(georeference, MapGeoreference):
        properties["Placed by"] = georeference.crs_name
    x, y = np.array([[0.0, 1, 1, 0], [0, 0, 1, 1]]) * [[metadata.width], [metadata.height]]
    lon, lat = georeference.convert_to_lonlat(x, y)
    lon = wrap_longitude(lon, lon[0])
    west, east = wrap_longitude(np.array([lon.min(), lon.max()]))
    properties["Bounds"] = f"{west:.4f},{lat.min():.4f},{east:.4f},{lat.max():.4f} (W,S,E,N)"
    # The corners of a map grid lie outside the imaged area.
    times = sorted(filter(None, georeference.compute_times(x, y) if is_radar else [metadata.time]))
    properties["Time"] = (
        f"{times[0]:%Y-%m-%d %H:%M:%S} UTC" if times else "unknown; --time gives it"
    )
    if is_radar:
        properties["Time"] += f", for {(times[-1] - times[0]).total_seconds():.0f} s"
    centre_xy = x.mean(keepdims=True), y.mean(keepdims=True)
    if viewing := georeference.compute_viewing_geometry(*centre_xy):
        properties["Pass"] = "descending" if 90 < viewing.track_deg[0] < 270 else "ascending"
    return properties


def check_resolution(metadata: SceneMetadata) -> None:
    """Raise `BadInputError` for pixels over 90 m, and warn of pixels over 60 m."""
    size_m = min(metadata.pixel_size_m or (0,))
    if size_m > _MAX_PIXEL_M:
        raise BadInputError(
            f"{metadata.name} has {size_m:.0f} m pixels, too coarse for ships; "
            "give the product itself, or export it at 10 to 40 m"
        )
    if size_m > _COARSE_PIXEL_M:
        logger.warning("%s has %.0f m pixels, too coarse for most ships", metadata.name, size_m)

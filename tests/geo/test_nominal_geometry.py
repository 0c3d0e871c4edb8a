import numpy as np

from sarship.geo.nominal_geometry import IW_SUBSWATHS, estimate_track_directions_deg
from sarship.readers.opening import open_scene


def test_nominal_geometry_agrees_with_a_real_orbit(real_data):
    with open_scene(next(real_data.glob("sentinel1/*5371.SAFE"))) as scene:
        georeference = scene.metadata.georeference
        x, y = np.array([0.17, 0.5, 0.83]) * scene.metadata.width, np.full(3, 8000.0)
    viewing, lat = (
        georeference.compute_viewing_geometry(x, y),
        georeference.convert_to_lonlat(x, y)[1],
    )
    for index, subswath in enumerate(IW_SUBSWATHS):
        assert subswath.min_ambiguity_m < viewing.ambiguity_m[index] < subswath.max_ambiguity_m
        tracks_deg = np.array(estimate_track_directions_deg(lat[index], subswath.offset_deg))
        assert np.abs((tracks_deg - viewing.track_deg[index] + 180) % 360 - 180).min() < 0.3

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from sarship.geo.geodesy import WGS84, wrap_longitude
from sarship.maritime.coastline import query_land
from sarship.maritime.shore_distance import compute_shore_distances_m, find_shoreline_features

# In 10 m pixels: a mainland with a quay at x = 0, a pier 20 m wide, an islet and a mooring post.
LAND = shapely.STRtree(
    [
        shapely.box(-500, -500, 0, 500).union(shapely.box(0, 99, 80, 101)),
        shapely.Point(200, 200).buffer(4),
        shapely.box(300, 302, 300.5, 302.5),
    ]
)


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        pytest.param((0, 0, 5, 25), False, id="at the quay"),
        pytest.param((-3.5, 0, 2.5, 25), False, id="overlapping a simplified quay"),
        pytest.param((30, 101, 55, 106), False, id="beside the pier"),
        pytest.param((290, 297, 315, 303), False, id="at the post"),
        pytest.param((100, 0, 110, 10), False, id="offshore"),
        pytest.param((-12, 0, -2, 10), True, id="a shed"),
        pytest.param((-2.5, 0, 1.5, 4), True, id="a rock on the waterline"),
        pytest.param((50, 97.5, 80, 103.5), True, id="the pier"),
        pytest.param((196, 196, 204, 204), True, id="the islet"),
        pytest.param((200, 197, 210, 205), True, id="the islet, mapped 50 m off"),
    ],
)
def test_find_shoreline_features(box, expected):
    assert find_shoreline_features(np.array([box], float), LAND, 10.0).tolist() == [expected]


@given(st.floats(-180, 180), st.floats(-75, 75), st.floats(0, 360), st.floats(100, 3e5))
def test_distance_to_custom_land(lon, lat, bearing_deg, distance_m):
    rock = shapely.Point(*WGS84.fwd(lon, lat, bearing_deg, distance_m)[:2]).buffer(1e-6)
    measured = compute_shore_distances_m(np.array([lon]), np.array([lat]), np.array([rock]))
    assert measured[0] == pytest.approx(distance_m, abs=0.5)


@pytest.mark.parametrize(
    "position", [(-2.5, 45.2), (-118.25, 33.68), (-179.99, -17.2), (-87.0, 43.0), (-20.0, 45.0)]
)
def test_distance_to_global_coastline_matches_brute_force(position):
    lon, lat = np.array(position)[:, None] + [[0, 0.01]]
    measured = compute_shore_distances_m(lon, lat, None)[0]
    radius_deg = 2 * measured / 1e5 + 0.05
    land = query_land(
        position[0] - radius_deg,
        position[1] - radius_deg,
        position[0] + radius_deg,
        position[1] + radius_deg,
    )
    x, y = shapely.get_coordinates(shapely.segmentize(land, radius_deg / 200)).T
    origins = np.full_like(x, lon[0]), np.full_like(x, lat[0])
    expected = WGS84.inv(*origins, wrap_longitude(x), y)[2].min()
    assert measured == pytest.approx(expected, rel=0.005)

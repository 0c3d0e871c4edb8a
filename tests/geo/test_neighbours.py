import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sarship.geo.geodesy import WGS84
from sarship.geo.neighbours import find_nearest_neighbours, find_neighbour_pairs, find_neighbours


def scatter_points(rng, lon, lat, count):
    centres = np.full(count, lon), np.full(count, lat)
    return np.transpose(WGS84.fwd(*centres, *rng.uniform(0, (360, 400), (count, 2)).T)[:2])


@given(
    lon=st.sampled_from([180.0, 0.0]) | st.floats(-180, 180),
    lat=st.sampled_from([90.0, 0.0]) | st.floats(-90, 90),
)
def test_find_neighbour_pairs_matches_geodesic_distances(lon, lat):
    rng = np.random.default_rng(0)
    points = scatter_points(rng, lon, lat, 20)
    # Antipodes project onto the same planar point, but must not match.
    others = np.vstack([scatter_points(rng, lon, lat, 20), points * (1, -1) + (180, 0), [[7, 8]]])
    ((indices, other_indices, east_m, north_m),) = find_neighbour_pairs(points, others, 150)
    rows, columns = np.indices((len(points), len(others)))
    bearing_deg, _, distance_m = WGS84.inv(*points.T[:, rows], *others.T[:, columns])
    is_paired = np.zeros(distance_m.shape, bool)
    is_paired[indices, other_indices] = True
    assert is_paired[distance_m < 148].all()
    assert not is_paired[distance_m > 152].any()
    expected = (distance_m * np.exp(1j * np.radians(bearing_deg)))[indices, other_indices]
    np.testing.assert_allclose(north_m + 1j * east_m, expected, rtol=0.01, atol=0.01)


def test_chunks_cover_every_query_point_once():
    points = np.column_stack([np.linspace(-170, 170, 1000), np.zeros(1000)])
    pairs = np.hstack([chunk[:2] for chunk in find_neighbour_pairs(points, points[::-1], 100)])
    np.testing.assert_array_equal(pairs, [np.arange(1000), np.arange(1000)[::-1]])


def test_find_neighbours_applies_a_radius_per_query_point():
    others = np.array([[0.02, 0], [0.001, 0], [0.5, 0]])
    neighbours = find_neighbours(np.zeros((4, 2)), others, np.array([3000, 50, 200, 1e5]))
    assert [indices.tolist() for indices in neighbours] == [[0, 1], [], [1], [0, 1, 2]]


def test_find_nearest_neighbours_matches_geodesic_distances():
    points = scatter_points(np.random.default_rng(0), 180, 0, 300)
    rows, columns = np.indices((300, 300))
    distances_m = WGS84.inv(*points.T[:, rows], *points.T[:, columns])[2] + np.diag([np.inf] * 300)
    nearest_m = distances_m[np.arange(300), find_nearest_neighbours(points)]
    np.testing.assert_allclose(nearest_m, distances_m.min(axis=1), rtol=0.01, atol=0.2)


def test_empty_inputs_have_no_neighbours():
    assert find_neighbours(np.zeros((0, 2)), np.zeros((1, 2)), 100) == []
    for others in (np.zeros((0, 2)), np.ones((1, 2))):
        assert [len(indices) for indices in find_neighbours(np.zeros((1, 2)), others, 100)] == [0]

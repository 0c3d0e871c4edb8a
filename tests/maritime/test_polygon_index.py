import numpy as np
import pytest
import shapely

from sarship.core.errors import SarshipError
from sarship.maritime import polygon_index
from sarship.maritime.polygon_index import query_index, write_index

GLOBE = (-180, -90, 180, 90)


def create_polygons(rng, count):
    """Return discs and rings all over the globe, at the index's precision."""
    centres = shapely.points(rng.uniform((-175, -85), (175, 85), (count, 2)))
    radii = rng.uniform(0.01, 5, count)
    holes = shapely.buffer(centres, radii * rng.choice([0, 0.5], count), quad_segs=1)
    polygons = shapely.difference(shapely.buffer(centres, radii, quad_segs=3), holes)
    polygons = np.append(polygons, shapely.box(*GLOBE))
    return shapely.transform(polygons, lambda lonlat: np.rint(lonlat * 1e7) / 1e7)


@pytest.mark.parametrize("seed", range(3))
def test_query_equals_brute_force(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(polygon_index, "_BLOCK_VERTICES", 50)
    rng = np.random.default_rng(seed)
    write_index(tmp_path / "index", polygons := create_polygons(rng, 400))
    envelopes = shapely.envelope(polygons)
    for min_area in (0, 0, 0, 5, 30):
        box = np.sort(rng.uniform(GLOBE[:2], GLOBE[2:], (2, 2)), axis=0).ravel()
        is_large = shapely.area(envelopes) >= min_area
        expected = polygons[shapely.intersects(envelopes, shapely.box(*box)) & is_large]
        assert set(query_index(tmp_path / "index", box, min_area)) == set(expected)


def test_damaged_index_is_refused_and_never_gives_other_polygons(tmp_path):
    write_index(
        path := tmp_path / "index", polygons := create_polygons(np.random.default_rng(0), 5)
    )
    intact, messages = path.read_bytes(), []
    damaged = [b"", intact[:500], intact[500:], bytes(len(intact))]
    offsets = [*range(0, len(intact), 11), *range(len(intact) - 8, len(intact))]
    damaged += [intact[:n] + bytes([intact[n] ^ 0xCC]) + intact[n + 1 :] for n in offsets]
    for contents in damaged:
        path.write_bytes(contents)
        try:
            assert set(query_index(path, GLOBE)) == set(polygons)
        except SarshipError as error:
            messages.append(str(error))
    assert set(messages) == {f"{path} is missing or damaged; reinstall sarship"}

import numpy as np
import pytest
import shapely

from sarship.maritime import coastline
from sarship.maritime.polygon_index import write_index


@pytest.mark.parametrize("name", ["OpenStreetMap", "GSHHG"])
def test_installed_index_gives_the_land_and_its_credit(tmp_path, monkeypatch, request, name):
    write_index(tmp_path / f"{name}.index", np.array([shapely.box(-180, 0, -179, 1)]))
    monkeypatch.setattr(coastline, "_find_index", lambda name: tmp_path / f"{name}.index")
    coastline.get_coastline_name.cache_clear()
    request.addfinalizer(coastline.get_coastline_name.cache_clear)
    assert coastline.query_land(179, 0, 182, 2).tolist() == [shapely.box(180, 0, 181, 1)]
    assert name in coastline.get_coastline_credit()

"""A file of several dates is refused, unless `pol` selects the bands of one."""

from datetime import UTC, datetime

import numpy as np
import pytest
import tifffile
from scipy.io import netcdf_file

import fakes
from fakes import OPEN_SEA, write_raster
from sarship.core.errors import BadInputError
from sarship.readers.opening import open_scene

POWER = (0.008 * fakes.simulate_sea_with_ships((80, 90), [(40, 40)])).astype("f4")
PRODUCT = "S1A_IW_GRDH_1SDV_202403{0:02}T060000_202403{0:02}T060024_052000_064000_0000"
EARTH_ENGINE_LABELS = [f"{PRODUCT.format(day)}_{pol}" for day in (1, 13) for pol in ("VV", "VH")]


def write_stack(path, labels, count):
    bands = np.stack([POWER * (1 + index) for index in range(count)])
    return write_raster(path, bands, labels, **OPEN_SEA)


@pytest.mark.parametrize("pol", [None, "VH"])
@pytest.mark.parametrize(
    "labels",
    [
        EARTH_ENGINE_LABELS,
        ["VV", "VH", "VV_1", "VH_1"],
        ["0_VH", "1_VH"],
        ["Sigma0_VH_mst_01Mar2024", "Sigma0_VH_slv1_13Mar2024"],
        ["2024-03-01", "2024-03-13"],
        [],
    ],
)
def test_time_series_is_rejected(tmp_path, labels, pol):
    path = write_stack(tmp_path / "port_VH.tif", labels, len(labels) or 5)
    with pytest.raises(BadInputError, match="seems to be a time series"):
        open_scene(path, pol=pol)


def test_bands_of_one_date_are_no_time_series(tmp_path):
    labels = ["Sigma0_VH", "Sigma0_VH_db", "Gamma0_VH", "Sigma0_VV", "b5", "b6"]
    with open_scene(write_stack(tmp_path / "a.tif", labels, 6)) as scene:
        assert scene.metadata.polarisations == ("VH", "VV")


def test_selected_bands_give_their_own_time(tmp_path):
    with open_scene(write_stack(tmp_path / "a.tif", EARTH_ENGINE_LABELS, 4), pol="3,4") as scene:
        assert scene.metadata.time == datetime(2024, 3, 13, 6, 0, 12, tzinfo=UTC)


def test_netcdf_time_steps(tmp_path):
    axes = {
        "time": ([6.5, 30.5], "hours since 2024-03-01 00:00:00"),
        "lat": (46 - np.arange(80) / 1e4, "degrees_north"),
        "lon": (-10 + np.arange(90) / 1e4, "degrees_east"),
    }
    with netcdf_file(tmp_path / "a.nc", "w") as file:
        for name, (values, units) in axes.items():
            file.createDimension(name, len(values))
            variable = file.createVariable(name, "f8", [name])
            variable[:], variable.units = values, units
        file.createVariable("sigma", "f4", list(axes))[:] = POWER
    with pytest.raises(BadInputError, match="seems to be a time series"):
        open_scene(tmp_path / "a.nc")
    with open_scene(tmp_path / "a.nc", pol="2") as scene:
        assert scene.metadata.time == datetime(2024, 3, 2, 6, 30, tzinfo=UTC)


def test_second_tiff_page_is_rejected_unless_it_is_a_thumbnail(tmp_path):
    for page in POWER, POWER[::4, ::4]:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    open_scene(tmp_path / "a.tif").close()
    tifffile.imwrite(tmp_path / "a.tif", POWER, append=True)
    with pytest.raises(BadInputError, match="has 2 pages"):
        open_scene(tmp_path / "a.tif")

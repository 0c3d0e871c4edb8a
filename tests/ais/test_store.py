import subprocess
import sys

import numpy as np
import pytest

from ais.fake_logs import ACQUISITION_TIME, read_log, write_log
from ais.sample_log import ROWS
from sarship.ais import AisLogs, readers, store
from sarship.ais.geometry import SearchBox
from sarship.core.errors import BadInputError


@pytest.mark.parametrize(
    ("module", "limit"),
    [(readers, "MAX_FILE_GB"), (store, "MAX_REPORTS")],
)
def test_size_limits(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 0)
    with pytest.raises(BadInputError, match="over 0 "):
        read_log(write_log(tmp_path / "log.csv", ROWS))


def test_selection_is_limited_to_box_and_interval_and_downsampled(tmp_path, monkeypatch):
    time_s = ACQUISITION_TIME.timestamp()
    offsets_s = np.random.default_rng(0).permutation(range(-4000, 4000, 2))
    rows = [f"1,{time_s + offset_s:.0f},40,-179.9,0,0,,," for offset_s in offsets_s]
    rows += [
        f"2,{time_s:.0f},{point},0,0,,," for point in ("38,180", "42,180", "40,178", "40,-178")
    ]
    stores = AisLogs([write_log(tmp_path / "log.csv", rows)]).wait_until_loaded()
    query = SearchBox(179.9, 1, 39, 41), time_s - 3600, time_s + 3600, time_s
    selected = store.select_reports(stores, *query)
    offsets_s = selected["time_s"] - time_s
    assert set(selected["mmsi"]) == {1}
    assert 60 < len(selected) < 120
    assert offsets_s.min() == -3600
    assert 3300 < offsets_s.max() <= 3600
    assert -11 < offsets_s[offsets_s < 0].max() < offsets_s[offsets_s >= 0].min() < 11
    monkeypatch.setattr(store, "MAX_REPORTS_PER_SCENE", 50)
    with pytest.raises(BadInputError, match="over 50 distinct"):
        store.select_reports(stores, *query)


@pytest.mark.slow
def test_package_import_loads_no_heavy_library():
    check = "assert not {'duckdb', 'pyais', 'requests'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"import sys, sarship.ais; {check}"], check=True)

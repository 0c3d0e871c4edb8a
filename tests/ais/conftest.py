import pytest

from ais.fake_logs import match_inputs, write_log
from sarship.ais.reasons import UNKNOWN_REASONS


@pytest.fixture
def match_rows(tmp_path):
    def run_matching(rows, ships):
        if isinstance(rows, str):
            (tmp_path / "ais.csv").write_text(rows)
        else:
            write_log(tmp_path / "ais.csv", rows)
        results = match_inputs([tmp_path / "ais.csv"], ships).detections
        for ship in results:
            assert (ship.ais_reason in UNKNOWN_REASONS) == (ship.ais_status == "unknown")
        return results

    return run_matching

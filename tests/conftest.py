import csv
import os
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from sarship.cli.main import run_command

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# One cache for all test runs and xdist workers, separate from the user's. A test of cache
# creation sets XDG_CACHE_HOME to its own tmp_path.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache/xdg")


@pytest.fixture(scope="session")
def real_data():
    default_directory = Path(__file__).parents[2] / "shared/data"
    directory = Path(os.environ.get("SARSHIP_TEST_DATA", default_directory))
    if not directory.is_dir():
        pytest.skip("needs third-party data, which is not distributed; see docs/development.md")
    return directory


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def errors(self):
        return [line for line in self.err.splitlines() if line.startswith("error: ")]

    def assert_refused(self, cause):
        """Assert a non-zero exit status and one line on stderr that contains `cause`."""
        assert self.status != 0
        assert len(self.err.splitlines()) == 1, self.err
        # pytest names tmp_path after the test, so the path could contain `cause` by accident.
        assert cause in self.err
        assert "/" in cause or cause in re.sub(r"/test_\w+\d", "", self.err), self.err


@pytest.fixture
def sarship_command(capfd):
    def run_and_capture(*arguments):
        capfd.readouterr()
        status = run_command([str(argument) for argument in arguments])
        return CommandResult(status, *capfd.readouterr())

    return run_and_capture


@pytest.fixture
def read_csv():
    def read_rows(path):
        with path.open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return read_rows

import errno
import stat

import pytest

from sarship.core.errors import OptionError
from sarship.core.files import check_writable, write_atomically


def test_failed_write_keeps_old_file_and_removes_temporary_file(tmp_path):
    path = tmp_path / "ships.csv"
    path.write_text("old")
    with pytest.raises(RuntimeError), write_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise RuntimeError
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_path_under_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OptionError, match="not a writable directory"):
        check_writable(tmp_path / "file/deeper/ships.csv", overwrite=True)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o775])
def test_overwriting_keeps_permissions(tmp_path, mode):
    path = tmp_path / "ships.csv"
    path.touch()
    path.chmod(mode)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_write_error_names_the_output_file(tmp_path):
    path = tmp_path / "ships.csv"
    with pytest.raises(OSError) as raised, write_atomically(path) as temporary_path:
        raise OSError(errno.ENOSPC, "No space left on device", str(temporary_path))
    assert str(raised.value) == f"cannot write {path}: No space left on device"
    assert raised.value.errno == errno.ENOSPC

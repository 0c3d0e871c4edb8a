import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sarship.sources.archive import Archive

DATA = np.random.default_rng(0).integers(0, 40, 3 * 10**6, np.uint8).tobytes()


@pytest.fixture(scope="module", params=[zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
def archive(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "a.zip"
    with zipfile.ZipFile(path, "w", request.param, compresslevel=1) as written:
        written.writestr("before", "text")
        with written.open("a\\b", "w", force_zip64=True) as member:
            member.write(DATA)
    return Archive(path, "a.zip")


@given(st.lists(st.tuples(st.integers(0, len(DATA)), st.integers(1, 10**5)), max_size=4))
def test_open_large_member_supports_random_access(archive, reads):
    with archive.open_large_member("a/b") as stream:
        for start, size in reads:
            stream.seek(start)
            assert stream.read(size) == DATA[start : start + size]

import tempfile

import numba
import numpy as np
import pytest

from lfpcodec.kernels import cache as kernel_cache
from lfpcodec.kernels.cache import KernelCache
from lfpcodec.kernels.jit import compiling_notice
from lfpcodec.kernels.sources import dependencies


def first(array):
    return array[0]


def compiles(dtype=np.uint8, stamp=b"one"):
    """Runs a kernel as a new process would, and says whether it had to be compiled."""
    kernel, notices = numba.njit(first, _nrt=False), []
    kernel._cache = KernelCache(first, stamp)
    with compiling_notice(lambda: notices.append(1)):
        assert kernel(np.full(1, 7, dtype)) == 7
    return bool(notices)


@pytest.fixture
def places(tmp_path, monkeypatch):
    """The install, the user's folder and the temporary one. A file in a folder's place stops even root writing."""
    monkeypatch.delenv(kernel_cache.VARIABLE, raising=False)
    monkeypatch.setattr(kernel_cache, "BESIDE_THE_CODE", tmp_path / "install" / "kernels")
    monkeypatch.setattr(kernel_cache, "user_cache_dir", lambda name, appauthor: str(tmp_path / "home" / name))
    monkeypatch.setattr(tempfile, "gettempdir", lambda: str(tmp_path / "tmp"))
    return [tmp_path / name for name in ("install", "home", "tmp")]


@pytest.mark.parametrize("read_only", range(4))
def test_the_first_writable_place_is_used(read_only, places):
    for number, place in enumerate(places):
        place.touch() if number < read_only else place.mkdir()
    assert [compiles(), compiles()] == [True, read_only == 3]
    assert [bool(list(place.glob("*/*"))) for place in places] == [number == read_only for number in range(3)]


def test_a_temporary_folder_that_others_can_write_to_is_not_trusted(places):
    places[0].touch(), places[1].touch(), places[2].mkdir()
    assert compiles()
    next(places[2].iterdir()).chmod(0o777)
    assert compiles()


def test_other_types_other_source_and_damage_are_misses(tmp_path, monkeypatch):
    monkeypatch.setenv(kernel_cache.VARIABLE, str(tmp_path))
    assert [compiles(), compiles(np.int16), compiles(), compiles(np.int16)] == [True, True, False, False]
    assert [compiles(stamp=b"two"), compiles(stamp=b"two")] == [True, False]
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert [compiles(stamp=b"two"), compiles(stamp=b"two")] == [True, False]


def test_a_kernel_depends_on_all_that_its_module_imports():
    found = dependencies("lfpcodec.inference.winograd_kernel")
    assert {"lfpcodec.inference.network", "lfpcodec.kernels.simd", "lfpcodec.errors"} <= found
    assert not any(name.startswith("lfpcodec.encoder") for name in found)


@pytest.mark.parametrize(
    "statement",
    [
        "import lfpcodec.video.geometry as shapes",
        "from lfpcodec.video import (\n    geometry as shapes,\n)",
        "if True:\n    from lfpcodec.video.format import VideoFormat",
    ],
)
def test_no_spelling_of_an_import_is_missed(statement, tmp_path, monkeypatch):
    (tmp_path / f"{tmp_path.name}.py").write_text(statement)
    monkeypatch.syspath_prepend(tmp_path)
    assert "lfpcodec.video.geometry" in dependencies(tmp_path.name)

"""Numba's cache saves time, and nothing depends on it."""

import errno
import shutil

import numba
import pytest

from bayesclf._numerics.jit import compiled


def double(x):
    return 2 * x


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_loop_is_compiled_once(folder):
    first, second = compiled(double), compiled(double)
    assert (first(3), second(3)) == (6, 6)
    assert (first.stats.cache_hits.total(), second.stats.cache_hits.total()) == (0, 1)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS], ids=errno.errorcode.get)
def test_a_folder_that_takes_no_more(code, folder, monkeypatch):
    def refuse(path, mode):
        if "w" in mode:
            raise OSError(code, errno.errorcode[code])
        return open(path, mode)

    loop = compiled(double)
    monkeypatch.setattr(numba.core.caching, "open", refuse, raising=False)
    assert loop(3) == 6
    assert not list(folder.rglob("*.nbi"))


def test_a_folder_that_can_no_longer_be_read(folder):
    loop = compiled(double)
    shutil.rmtree(folder)
    folder.touch()
    assert loop(3) == 6

"""Whatever happens to the cache, results stay the same."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mgsim import cache

VALUE = bytes(range(256)) * 1000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MGSIM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def by_key():
    return cache.cached("kind", "key", lambda: VALUE)


def as_a_file():
    return (cache.folder_with("library.so", VALUE) / "library.so").read_bytes()


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("fetch", [by_key, as_a_file])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_made_again(folder, fetch, damage):
    fetch()
    (entry,) = entries(folder)
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert fetch() == VALUE and entry.read_bytes() == whole


@pytest.mark.parametrize("fetch", [by_key, as_a_file])
def test_a_cache_that_cannot_be_written_is_mentioned_once(folder, fetch, caplog, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(folder.parent))
    folder.write_text("a file where the folder should be, which stops even the superuser")
    with caplog.at_level(logging.INFO, "mgsim"):
        assert fetch() == fetch() == VALUE
    assert caplog.text.count("MGSIM_CACHE_DIR") == 1


def test_readers_never_see_half_of_an_entry(folder):
    cache.write("kind", "key", VALUE)
    start = threading.Barrier(4)

    def write_and_read(_):
        start.wait()
        return all(cache.write("kind", "key", VALUE) or cache.read("kind", "key") == VALUE for _ in range(50))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(4)))
    assert len(entries(folder)) == 1

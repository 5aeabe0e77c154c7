import sys
from pathlib import Path

import pytest

from mgsim.config import compose_machine
from mgsim.ptx import toolkit

sys.path.append(str(Path(__file__).parent))


@pytest.fixture
def config(monkeypatch):
    monkeypatch.delenv("PTXAS_CUDA_INSTALL_PATH", raising=False)
    return compose_machine()


@pytest.fixture
def nvidia_bin():
    """The folder of the wheel's programs."""
    found = toolkit.wheel_files("cu13/bin")
    if not found:
        pytest.skip("NVIDIA has no wheels for this platform")
    return found[0]


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("MGSIM_CACHE_DIR", str(tmp_path / "cache"))

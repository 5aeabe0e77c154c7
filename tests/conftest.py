"""Fixtures for any test that runs a simulator."""

import pytest

import mgsim


@pytest.fixture
def sim():
    return mgsim.Simulator()


@pytest.fixture
def gpu(sim):
    return sim.devices[0]

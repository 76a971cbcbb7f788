"""Fixtures for the tests and the docstring examples alike."""

import sys

import pytest


@pytest.fixture(autouse=True)
def close_figures():
    """Close what a test drew, without loading Matplotlib for one that drew nothing."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")

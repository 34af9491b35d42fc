import pytest

from tests.fuzz.damage import EFFORT


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "fuzz":
            item.add_marker(pytest.mark.timeout(600 * EFFORT))

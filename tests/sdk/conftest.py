import pytest

from stepwire.sdk.testing import FakeStepwire
from tests.sdk.provider import Provider


@pytest.fixture
def fake():
    return FakeStepwire()


@pytest.fixture
def provider():
    with Provider() as server:
        yield server
        server.shutdown()

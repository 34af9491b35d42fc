import pytest
from opentelemetry.sdk.trace import TracerProvider

from tests.support.service import Service


@pytest.fixture(scope="module")
def capturing(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("capturing"), capture=True) as running:
        yield running


@pytest.fixture
def provider():
    provider = TracerProvider(shutdown_on_exit=False)
    yield provider
    provider.shutdown()

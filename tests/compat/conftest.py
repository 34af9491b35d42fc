import pytest

from tests.support.service import Service, key


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """Two organisations, and limits that are quick to reach."""
    settings = {
        "keys": [key("acme", "backend"), key("rival", "rival")],
        "ping_interval": 0.2,
        "max_viewer_connections": 2,
        "max_subscriptions": 2,
        "max_body_bytes": 300_000,
        "max_request_envelopes": 20,
    }
    with Service(tmp_path_factory.mktemp("guarded"), **settings) as running:
        yield running

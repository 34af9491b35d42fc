"""Installed outside the checkout, with nothing but its own dependencies."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import service as harness
from tests.support.docs import ROOT
from tests.support.programs import need

UV = Path(sys.executable).with_name("uv")


@pytest.mark.timeout(900)
def test_installed_from_a_git_url_it_serves(tmp_path, monkeypatch):
    """The installer builds a wheel of the last commit, so this covers a wheel's contents too."""
    need("git")
    need("npm")
    venv = tmp_path / "venv"
    subprocess.run([UV, "venv", "-q", "--python", sys.executable, venv], check=True)
    install = [UV, "pip", "install", "-q", "--python", venv]
    subprocess.run([*install, "-r", ROOT / "deploy/requirements.txt"], check=True)
    subprocess.run([*install, f"git+{ROOT.as_uri()}"], check=True)
    monkeypatch.setattr(harness, "STEPWIRE", [venv / "bin/stepwire"])
    with harness.Service(tmp_path / "run") as service:
        assert service.publish(service.create(), harness.text("a"))["seq"] == 1
        for path in ("/client/stepwire.js", "/v1/turns", "/openapi.json"):
            assert service.http.get(path).status_code == 200, path

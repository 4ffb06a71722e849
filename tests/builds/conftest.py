import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def tool(root):
    """Finds a program on the path or in build/toolchains, or skips the test."""

    def find(name):
        found = shutil.which(root / "build/toolchains" / name if "/" in name else name)
        return str(found) if found else pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture(scope="session")
def run():
    """Runs a command that must succeed, and returns its standard output."""

    def checked(*command, **options):
        done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
        if done.returncode == 77:
            pytest.skip(done.stdout + done.stderr)
        assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
        return done.stdout

    return checked

"""The script behind the manual's results, started as the manual says."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_it_finds_the_installed_package_and_refuses_a_missing_text(tmp_path):
    script = Path(__file__).parents[1] / "reproduce.py"
    command = [sys.executable, script, tmp_path / "missing.txt"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "missing.txt" in done.stderr, done.stderr


@pytest.mark.skipif("LOWPREC_TEST_FULL" not in os.environ, reason="not a full run")
def test_weights_in_two_fp8_values_train(tmp_path):
    here = Path(__file__).parents[1]
    options = ["--against-master", "collage_fp8", "--steps", "100", "--seeds", "1"]
    command = [sys.executable, here / "reproduce.py", here.parents[1] / "README.md", *options]
    table = subprocess.check_output([*command, "--figures", tmp_path], text=True)
    _, name, size, _, excess, _ = table.splitlines()[-1].split("|")
    assert (name, size) == (" `collage_fp8` ", " 6.06 ") and abs(float(excess.strip(" %"))) < 0.75

"""examples/quality: its model, and the command as the manual starts it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[3]
QUALITY = ROOT / "examples/quality"


def measure(text, out, *options):
    command = [sys.executable, QUALITY / "measure.py", text, "--out", out, *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_model_is_gpt2(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    monkeypatch.syspath_prepend(QUALITY)
    from gpt import Gpt

    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "n_positions": 16, "n_embd": 32, "n_layer": 2, "n_head": 4}
    theirs = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).eval()
    for weight in theirs.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    theirs.save_pretrained(tmp_path)
    text = torch.randint(50, (3, 12))
    ours = Gpt.pretrained(str(tmp_path))(text, torch.float32)
    assert ours.item() == pytest.approx(theirs(text, labels=text).loss.item(), rel=1e-5)


def test_a_run_resumes_and_keeps_to_its_plan(tmp_path):
    text = ROOT / "README.md"
    options = ["--studies", "scratch", "--seeds", "1", "--minutes", "0.005"]
    options += ["--contenders", "torch fp32", "stochastic_byte"]
    first = measure(text, tmp_path, *options)
    assert first.returncode == 0, first.stderr
    kept, lost = tmp_path / "scratch-torch_fp32-1.json", tmp_path / "scratch-stochastic_byte-1.json"
    reference, byte = (json.loads(path.read_text()) for path in (kept, lost))
    assert reference["bytes_per_parameter"] == pytest.approx(16, abs=0.01)
    assert byte["bytes_per_parameter"] == pytest.approx(5.1, abs=0.02)
    assert byte["loss"] == pytest.approx(reference["loss"], rel=0.01)
    assert byte["loss"] < byte["curve"][0] - 0.2
    assert (tmp_path / "losses.png").exists() and (tmp_path / "curves.png").exists()

    lost.unlink()
    written = kept.stat().st_mtime_ns
    again = measure(text, tmp_path, *options)
    assert again.stdout == first.stdout and kept.stat().st_mtime_ns == written

    other = measure(ROOT / "LICENSE", tmp_path, *options)
    assert other.returncode == 2 and "other text" in other.stderr


@pytest.mark.skipif("LOWPREC_TEST_FULL" not in os.environ, reason="not a full run")
def test_the_peak_counts_the_state_and_the_activations(tmp_path):
    done = measure(ROOT / "LICENSE", tmp_path, "--studies", "activations")
    assert done.returncode == 0, done.stderr
    wide, narrow = (
        json.loads((tmp_path / f"activations-{name}-1.json").read_text())
        for name in ("torch_fp32", "master")
    )
    assert wide["peak_bytes"] > narrow["peak_bytes"] > 16 * narrow["weights"]

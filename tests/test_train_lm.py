"""train_lm from the command line. LOWPREC_TRAIN_LM names the program."""

import csv
import json
import os
import subprocess

import pytest

PROGRAM = os.environ["LOWPREC_TRAIN_LM"]


def run(*arguments):
    return subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture
def train(tmp_path):
    def results(*arguments):
        done = run("--json", tmp_path / "out.json", *arguments)
        assert done.returncode == 0, done.stderr
        return {row["recipe"]: row for row in json.loads((tmp_path / "out.json").read_text())}

    return results


def test_recipes_train_and_plain_loses_updates(train, tmp_path):
    rows = train("--steps", 600, "--csv", tmp_path / "out.csv")
    master, plain = rows["master"], rows.pop("plain")
    assert len(rows) == 10
    assert master["validation_loss"] < 4  # Guessing gives 5.5.
    assert plain["validation_loss"] > 1.01 * master["validation_loss"]
    assert plain["descent_quality"] < 0.8 and plain["lost_share"] > 0.5
    for row in rows.values():
        assert row["validation_loss"] == pytest.approx(master["validation_loss"], rel=0.0075)
        assert 1 <= row["largest_step"] <= 2 * master["largest_step"]
        assert row["descent_quality"] == pytest.approx(1, abs=0.01)
        assert row["step_ns_per_parameter"] > 0
    with open(tmp_path / "out.csv") as file:
        steps = [row["step"] for row in csv.DictReader(file) if row["recipe"] == "plain"]
    assert steps == [str(step) for step in range(50, 601, 50)]


def test_loss_scaling_saves_small_gradients_and_skips_an_overflow(train):
    small = ("--fp16", "--steps", 200, "--mean-over", 2**26)
    scaled = train(*small, "--overflow-at", 100)["fp16_master"]
    unscaled = train(*small, "--no-scaler")["fp16_master"]
    assert scaled["skipped_steps"] == 1
    assert unscaled["validation_loss"] > 1.1 * scaled["validation_loss"]


@pytest.mark.parametrize("mode", [("--fp16", "--overflow-at", 5), ("--recipes", "stochastic_fp4")])
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(train, tmp_path, mode):
    train(*mode, "--steps", 12, "--checkpoint", tmp_path / "whole")
    for stop in (1, 5, 6, 12):
        train(*mode, "--steps", 12, "--checkpoint", tmp_path / "parts", "--stop-at", stop)
    assert (tmp_path / "parts").read_bytes() == (tmp_path / "whole").read_bytes()
    other = run(*mode, "--steps", 13, "--checkpoint", tmp_path / "parts")
    assert "not a checkpoint of this run" in other.stderr
    assert (tmp_path / "parts").read_bytes() == (tmp_path / "whole").read_bytes()


def test_any_bytes_will_do(train, tmp_path):
    (tmp_path / "binary").write_bytes(bytes(range(156, 256)))
    rows = train("--text", tmp_path / "binary", "--recipes", "plain,e5m2x3", "--steps", 3)
    assert [row["bytes_per_parameter"] for row in rows.values()] == [8, 11]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--text", "missing"], "No such file"),
        (["--text", "empty"], "is empty"),
        (["--text", "short"], "too short"),
        (["--text", "."], "directory"),
        (["--recipes", "master,mystery"], "unknown recipe 'mystery'"),
        (["--steps", "0"], "--steps"),
        (["--beta1", "1"], "beta1"),
        (["--beta2", "1"], "beta2"),
        (["--json", "missing/out.json"], "cannot write"),
        (["--no-master"], "--fp16"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    (tmp_path / "short").write_text("too few bytes")
    done = run(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr

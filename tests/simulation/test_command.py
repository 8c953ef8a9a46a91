import json
from argparse import ArgumentParser

import pytest

import replica
from replica import InputError
from replica.cli.commands import simulate
from replica.models import Perceptron


def command(line):
    parser = ArgumentParser()
    simulate.add_arguments(parser)
    return simulate.run(parser.parse_intermixed_args(line.split()))


def test_json_has_the_numbers_of_the_call_on_any_number_of_workers(capsys):
    expected = Perceptron().simulate(alpha=1, size=8, samples=4, seed=3)["eps_g"]
    for workers in (1, 2):
        line = f"perceptron alpha=1 --size 8 --samples 4 --seed 3 --json --workers {workers}"
        assert command(line) == 0
        found = json.loads(capsys.readouterr().out)["values"]["eps_g"]
        assert (float(found["mean"]), float(found["error"])) == (expected.mean, expected.error)


def test_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid = "perceptron alpha=1:2:2 --size 5,8 --samples 3 --checkpoint saved"
    for ending in ("-o all.csv", "-o all.png", "--extrapolate -o limit.json"):
        assert command(f"{grid} {ending}") == 0
    assert len((tmp_path / "all.csv").read_text().splitlines()) == 5
    assert (tmp_path / "all.png").read_bytes().startswith(b"\x89PNG")
    assert list(replica.load("limit.json")["alpha"]) == [1, 2]
    assert command("perceptron alpha=1 --size 5 --samples 3 -o one.csv") == 0
    assert (tmp_path / "one.csv").read_text().splitlines()[1].startswith("1.0,5,")


def test_a_point_that_was_not_averaged_sets_the_status(capsys):
    options = "--size 30 --samples 2 --method metropolis --sweeps 32"
    assert command(f"storage weights=binary alpha=1 T=0.02:5:2 {options}") == 1
    assert "size=30: In 2 of 2 training sets, the chains did not mix" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("--size 60 weights=binary --method enumeration", "limit of 28"),
        ("--size ten", "not a number"),
        ("--size 10 --extrapolate", "several sizes"),
        ("--workers 0", "workers must be"),
        ("-o points.xlsx", "end its name"),
        ("-o missing/points.csv", "no directory"),
    ],
)
def test_mistakes(ending, message):
    with pytest.raises(InputError, match=message):
        command(f"perceptron alpha=1 {ending}")

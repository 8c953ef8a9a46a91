"""No output of a command overwrites a file that it reads, or another output."""

import os
import sys
from pathlib import Path

import pytest
from checks import run

HOUSES = "a,b,price\n1,2,3\n2,1,4\n3,5,1\n4,4,2\n5,1,7\n6,2,2\n"
MODEL = """
import numpy as np
from replica.models import KernelRegression

table = np.loadtxt("houses.csv", delimiter=",", skiprows=1)
model = KernelRegression(table[:, :2], table[:, 2], gamma=0.1)
"""
TABLE = "houses.csv target=price gamma=0.1"
CURVE, SIMULATE = "curve {} P=1:2:2 decay=0.01", "simulate {} P=2 decay=0.01 --samples 3"

posix = pytest.mark.skipif(os.name != "posix", reason="links differ")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("houses.csv").write_text(HOUSES)
    Path("own.py").write_text(MODEL)
    Path("inner").mkdir()


def is_refused(command):
    status, _, err = run(command)
    kept = Path("houses.csv").read_text(), Path("own.py").read_text()
    return status == 2 and "would overwrite" in err and kept == (HOUSES, MODEL)


@pytest.mark.parametrize("command", [CURVE, SIMULATE])
@pytest.mark.parametrize("model", [TABLE, "own.py:model"])
@pytest.mark.parametrize("output", ["houses.csv", "inner/../houses.csv", "~/houses.csv"])
def test_the_table_is_kept(command, model, output):
    assert is_refused(f"{command.format(model)} -o {output}")


@posix
@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("source", ["houses.csv", "own.py"])
@pytest.mark.parametrize("flag", ["-o", "--checkpoint"])
def test_no_link_leads_to_an_input(link, source, flag):
    link(source, "result.json")
    assert is_refused(f"{SIMULATE.format('own.py:model')} {flag} result.json")


@posix
def test_the_files_of_a_report_are_apart():
    os.symlink("report.txt", "inner/report.tex")
    assert is_refused("derive sollich 4.30 -o inner")


@pytest.mark.parametrize("command", [CURVE, SIMULATE])
@pytest.mark.parametrize("output", ["result.csv", "result.png"])
def test_any_other_file_is_written_and_written_again(command, output):
    Path(output).write_text("old")
    assert run(f"{command.format(TABLE)} -o {output}")[0] == 0
    assert len(Path(output).read_bytes()) > 100

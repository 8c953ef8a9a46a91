"""Tables as people save them: the right result, or a message whose options give it."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from checks import run
from sklearn.preprocessing import scale

from replica import InputError
from replica.models import KernelRegression

ROWS = np.random.default_rng(0).normal(size=(40, 3)).round(3)
Y = (np.sin(ROWS[:, 0]) + ROWS[:, 1] / 2).round(3)
FRAME = pd.DataFrame(np.c_[ROWS, Y], columns=["u", "v", "w", "Price"])
PLAIN = FRAME.to_csv(index=False, lineterminator="\n")


def loss(model):
    return str(model.solve(P=10, decay=0.01, digits=6)["loss_g"])


RIGHT = loss(KernelRegression(ROWS, Y))


def saved(frame=FRAME, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n", **options})


@pytest.fixture
def solved(tmp_path):
    """loss_g of the table with this text, or else the message."""

    def solve(text, *words):
        (path := tmp_path / "my.pyramids.csv").write_bytes(text.encode())
        options = dict(word.split("=", 1) for word in ("target=price", *words))
        line = [f"{name}={value}" for name, value in options.items()]
        status, out, err = run(
            ["solve", str(path), *line, "P=10", "decay=0.01", "--digits=6", "--json"]
        )
        assert status in (0, 2)
        return err if status else json.loads(out)["values"]["loss_g"]

    return solve


@pytest.mark.parametrize(
    "text",
    [
        PLAIN + "\n\n",
        saved(sep=";"),
        saved(sep="\t"),
        saved(sep=" "),
        saved(index=True),
        saved(quoting=1),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", ", ").replace("-", "−"),
        PLAIN.replace("\n", ",\n") + ",,,,\n",
        "# " + saved(sep=" "),
    ],
    ids=[
        "plain",
        ";",
        "tab",
        "space",
        "index",
        "quoted",
        "windows",
        "typed",
        "empty-cells",
        "savetxt",
    ],
)
def test_usual_forms_are_read(text, solved):
    assert solved(text) == RIGHT


SHUFFLED = np.random.default_rng(1).permutation(40)
AMBIGUOUS = {
    "counter": (saved(FRAME.assign(Id=range(1, 41))), "number the rows", ["drop=Id"]),
    "shuffled": (saved(FRAME.assign(case=SHUFFLED + 100)), "number the rows", ["drop=case"]),
    "with gaps": (saved(FRAME.assign(userId=SHUFFLED**2)), "number the rows", ["drop=userId"]),
    "words": (saved(FRAME.assign(tree="oak")), "'oak'", ["drop=tree"]),
    "no header": (saved(header=False), "first line", ["header=None", "target=3"]),
    "commas": (saved(sep=";", decimal=","), "decimal mark", ["decimal=,"]),
    "quoted commas": (saved(decimal=","), "decimal mark", ["decimal=,"]),
    "comma in a name": (saved(sep=";").replace("u", "u, cm"), "separated", ["sep=;"]),
    "comma and tabs": (saved(sep="\t").replace("u", "u, cm"), "separated", [r"sep=\t"]),
    "title": ("Houses,,,\n,,,\n" + PLAIN, "title", ["header=2", "sep=,"]),
    "comment": ("# Sold in May\n\n" + PLAIN, "title", ["header=1", "sep=,"]),
    "two targets": (saved(FRAME[[*FRAME, "Price"]]), "second column", ["drop=Price.1"]),
    "nameless": (saved(FRAME.set_index(Y), index=True), "no name", ["drop=Unnamed: 0"]),
}


@pytest.mark.parametrize(("text", "cause", "options"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_what_is_ambiguous_names_the_options_that_work(text, cause, options, solved):
    said = solved(text).replace('"', "")
    assert cause in said and all(option in said for option in options)
    assert solved(text, *options) == RIGHT


def test_points_are_not_taken_for_decimals_among_decimal_commas(solved):
    text = saved(sep=";", decimal=",") + "1.234;0;0;0\n"
    assert "'1.234' in row 41, column 'u'" in solved(text, "decimal=,")


def test_a_counter_can_be_kept_and_several_columns_dropped(solved):
    frame = FRAME.assign(day=range(40), tree="oak", owner="")
    right = loss(KernelRegression(np.c_[ROWS, range(40)], Y, "linear"))
    assert solved(saved(frame), "kernel=linear", "keep=day", "drop=tree,owner") == right
    assert loss(KernelRegression(frame, "price", drop=["day", "tree", "owner"])) == RIGHT


@pytest.mark.parametrize("factors", [[80, 15, 20], [1, 1, 1e6], [1e-3] * 3, [1, 1, 1e-4]])
def test_unscaled_columns_are_named_and_can_be_standardized(factors, solved):
    text = saved(FRAME * [*factors, 1])
    assert "standardize=True" in solved(text)
    assert solved(text, "standardize=True") == loss(KernelRegression(scale(ROWS), Y))
    assert re.fullmatch(r"[\d.]+", solved(text, "gamma=1/3"))


@pytest.mark.parametrize(
    ("text", "words", "said"),
    [
        ("", [], "no table"),
        ("u,v,Price\n", [], "no rows"),
        (PLAIN + "1,2,3,4,5\n", [], "separator"),
        (PLAIN + "1,,3,4\n", [], "missing in row 41, column 'v'"),
        (saved(header=False, sep=";", decimal=","), ["header=None", "target=3"], 'sep=";"'),
        (PLAIN, ["drop=x"], "Unknown column 'x'"),
        (PLAIN, ["drop=price"], "is the target"),
        (PLAIN, ["drop=u,v,w"], "no column left"),
        (PLAIN, ["standardise=yes"], "did you mean 'standardize'"),
        (PLAIN, ["standardize=maybe"], "True or False"),
        (PLAIN, ["header=-1"], "whole number"),
        (PLAIN, ["sep=(("], "no table"),
    ],
)
def test_mistakes_are_named(text, words, said, solved):
    assert said in solved(text, *words)


@pytest.mark.parametrize(
    ("frame", "said"),
    [
        (FRAME.replace(Y[1], np.nan), "row 2, column 'Price'"),
        (FRAME.assign(c="x"), "column 'c'"),
        (FRAME.assign(Id=range(40)), 'drop="Id"'),
    ],
)
def test_a_frame_is_checked_as_a_file_is(frame, said):
    with pytest.raises(InputError, match=said):
        KernelRegression(frame, "Price")

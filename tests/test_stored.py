"""Files: those that release 0.1.0 stored, checkpoints, and what is overwritten."""

import json
import os
import pickle
import shutil
import stat
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp
from checks import ROOT, agrees, document, run
from simulation.coin import Coin, Toss

import replica
from replica import InputError
from replica.models import HighLow, LinearPerceptron, Perceptron
from replica.models.architecture import Architectures
from replica.simulation.content import content
from replica.simulation.runner import Job

SAMPLES = ROOT / "tests/formats/1"
FEW = {"size": 6, "samples": 3}

posix = pytest.mark.skipif(os.name != "posix", reason="permissions and links differ")


def unversioned(content):
    return json.dumps(content).replace(f'"{replica.__version__}"', '"0.1.0"')


def stored(kind):
    return json.dumps(json.loads((SAMPLES / f"{kind}.json").read_text("utf-8")))


@pytest.fixture
def checkpoint(tmp_path):
    return shutil.copyfile(SAMPLES / "checkpoint.jsonl", tmp_path / "checkpoint.json")


@pytest.fixture
def trials(monkeypatch):
    """The numbers of the training sets that are run."""
    numbers, trial = [], Job.trial
    monkeypatch.setattr(Job, "trial", lambda job, n: numbers.append(n) or trial(job, n))
    return numbers


@pytest.mark.parametrize("kind", ["simulation", "simulations", "fit"])
def test_released_results_open_whole(kind):
    assert unversioned(replica.load(SAMPLES / f"{kind}.json").document()) == stored(kind)


def test_sorted_keys_keep_a_fit_s_weights_in_the_order_of_its_matrices(tmp_path):
    (tmp_path / "fit.json").write_text(json.dumps(json.loads(stored("fit")), sort_keys=True))
    assert list(replica.load(tmp_path / "fit.json").weights) == ["w", "b"]


class WithoutModels(pickle.Unpickler):
    """The samples hold models beside their results. Only the results are stored data."""

    KEPT = ("replica.results.", "replica.derivations.", "replica.errors", "replica.symbolic.")

    def find_class(self, module, name):
        is_result = module.startswith(self.KEPT) or name in ("Comparison", "Query", "Ranking")
        if is_result or not module.startswith("replica."):
            return super().find_class(module, name)
        return type(name, (sp.Function if module.endswith("majority") else object,), {})


def results_in(name):
    with (SAMPLES / name).open("rb") as file:
        return WithoutModels(file).load()


def test_released_pickles_open_and_work():
    old = results_in("objects.pickle")
    assert unversioned(old["simulation"].document()) == stored("simulation")
    assert str(old["point"]["q"]) == "0.486263637016116488536550208810"
    assert list(old["curve"]["alpha"]) == [1, 2, 3]
    again = Perceptron().solve(alpha=1, digits=10)
    for point, digits in ((old["point"], 10), (old["curve"].points[0], 9)):
        assert list(point) == list(again) and point.enclosures == {}
        assert all(agrees(again[name], point[name], digits) for name in point)


@pytest.fixture(scope="module")
def released():
    """One of each class that the first release could pickle."""
    return results_in("every-class.pickle")


def test_released_formulas_open(released):
    assert released["series"] == Perceptron().series("eps_g", order=1)
    assert agrees(released["average"].evalf(10), "0.3333333333", 10)
    assert isinstance(released["error"], InputError)


def test_rankings_and_comparisons_open_from_either_of_their_modules(released):
    later = pickle.loads((SAMPLES / "moved-results.pickle").read_bytes())
    new = Architectures(K=3, K0=3).compare(1)
    assert repr(later["comparison"]) == repr(new)
    assert (released["comparison"].selected, released["comparison"].best) == (1, 1)
    assert list(released["query"].input) == [1, 0.45] and later["query"].input[1] == 0.5
    assert list(released["ranking"].order) == [1, 0] and "0.125" in repr(released["ranking"])
    assert list(later["ranking"].order) == [1, 0]


def test_a_released_plan_and_replica_calculation_open():
    stored = pickle.loads((SAMPLES / "plan-and-steps.pickle").read_bytes())
    assert stored["plan"].cut == sp.Rational(5, 12)
    assert stored["steps"]["free_entropy"] == replica.models.Storage().free_entropy
    assert "entropic" in repr(stored["steps"])


def test_released_optima_and_fits_open(released):
    assert (released["optimum"].eps_min, released["optimum"].trace) == (3, 42)
    assert "0.599438" in repr(released["numerical_optimum"])
    assert list(released["fit"].weights.values()) == pytest.approx([1.1, 0.1])


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("solutions", "perfect learning"),
        ("transitions", "1.245"),
        ("phase_diagram", "1.493"),
        ("simulations", "3 training sets"),
        ("fit", "0.3375"),
    ],
)
def test_released_pickled_results_print_and_are_stored_again(name, shown, released, tmp_path):
    released[name].to_json(tmp_path / "again.json")
    assert shown in repr(released[name])
    assert replica.load(tmp_path / "again.json").document() == released[name].document()


def test_released_reports_print(released):
    assert "-2.8" in repr(released["deviation"])
    assert unversioned(released["report"].document()) == stored("derivations")


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("series", "series perceptron eps_g --order 1"),
        ("equations", "equations storage"),
        ("derivations", "derive sollich 4.30"),
    ],
)
def test_documents_that_are_not_read_back_keep_their_form(kind, command):
    assert unversioned(document(command)) == stored(kind)


def test_the_list_keeps_its_released_models():
    def calls(listing):
        return {(m["name"], m["class"], *m) for m in listing["models"]}

    assert calls(json.loads(stored("list"))) <= calls(document("list"))


def test_a_csv_file_keeps_its_form(tmp_path):
    HighLow().curve(alpha=[1, 2]).to_csv(tmp_path / "curve.csv")
    assert (tmp_path / "curve.csv").read_text() == (SAMPLES / "curve.csv").read_text()


def test_a_pickled_model_has_the_theory_of_the_original():
    # No other test has this model: equal ones share a derived theory.
    model = pickle.loads(
        pickle.dumps(Perceptron(loss="bayes", teacher=lambda z: replica.H(-7 * z)))
    )
    assert "eps_bayes" in model.theory().observables


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_released_checkpoint_is_resumed(checkpoint, trials):
    options = {**FEW, "checkpoint": checkpoint}
    noisy = Perceptron(weights="binary", loss="bayes", flip=0.1)
    assert unversioned(Perceptron().simulate(alpha=1, **options).document()) == stored("simulation")
    assert unversioned(noisy.simulate(alpha=[1, 2], **options).document()) == stored("simulations")
    LinearPerceptron(noise=0.3, decay=1).simulate(alpha=1, **options)
    assert trials == []
    for _ in range(2):
        Perceptron().simulate(alpha=1, **options | {"samples": 4})
        assert trials == [3]


def test_a_checkpoint_outlasts_a_new_version(checkpoint):
    code = (
        "import sys, replica.version; replica.version.__version__ = '7.0.0'\n"
        "from replica.models import LinearPerceptron\n"
        "model = LinearPerceptron(noise=0.3, decay=1)\n"
        "print(model.simulate(alpha=1, size=6, samples=3, checkpoint=sys.argv[1]).to_json())"
    )
    out = subprocess.check_output([sys.executable, "-c", code, checkpoint])
    assert json.loads(out)["version"] == "7.0.0"
    assert checkpoint.read_bytes() == (SAMPLES / "checkpoint.jsonl").read_bytes()


def test_released_sets_whose_students_answered_otherwise_are_run_again(checkpoint):
    model = Perceptron(weights="binary", loss="bayes", teacher=lambda z: sp.Heaviside(z - 0.5))
    with pytest.warns(UserWarning, match="experiment has changed"):
        assert model.simulate(alpha=2, **FEW, checkpoint=checkpoint)["eps_t"].mean == 0


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("change", [("revision", 1), ("__dataclass_fields__", {})])
def test_a_changed_experiment_is_run_again_and_says_so_once(
    change, checkpoint, trials, monkeypatch
):
    def notes(**options):
        return " ".join(Coin().simulate(alpha=1, **FEW, checkpoint=checkpoint, **options).notes)

    assert notes() == notes(seed=1) == notes(method="slow") == ""
    monkeypatch.setattr(Toss, *change, raising=False)
    trials.clear()
    with pytest.warns(UserWarning, match="experiment has changed"):
        assert "experiment has changed" in notes()
    assert notes() == "" and trials == [0, 1, 2]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_checkpoint_knows_an_experiment_by_its_content(checkpoint, trials, monkeypatch):
    Coin().simulate(alpha=1, **FEW, checkpoint=checkpoint)
    monkeypatch.setattr(Toss, "__repr__", lambda toss: "Another()")
    Coin().simulate(alpha=1, **FEW, checkpoint=checkpoint)
    assert trials == [0, 1, 2]
    # These two print alike.
    flat, bumped = (Toss(6, np.eye(2000)[k], 0, 0, "quick") for k in (1000, 1001))
    assert content(flat) != content(bumped)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_checkpoint_as_an_editor_saves_it(encoding, checkpoint, trials):
    checkpoint.write_text(f"\n{checkpoint.read_text()}\n\n", encoding, newline="\r\n")
    for _ in range(2):
        Perceptron().simulate(alpha=1, size=6, samples=4, checkpoint=checkpoint)
        assert trials == [3]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ('{"format": 1, "kind": "checkpoint"}', "utf-16", "UTF-8 text"),
        ('{"format": "1", "kind": "checkpoint"}', "utf-8", "not a checkpoint"),
        ('{"format": 2, "kind": "checkpoint"}', "utf-8", "upgrade"),
    ],
)
def test_an_unreadable_checkpoint_is_named_and_kept(text, encoding, message, checkpoint):
    checkpoint.write_text(text, encoding)
    with pytest.raises(InputError, match=message):
        Coin().simulate(alpha=1, checkpoint=checkpoint)
    assert checkpoint.read_text(encoding) == text


@pytest.mark.parametrize(
    "link", [None, *(pytest.param(name, marks=posix) for name in ("symlink", "link"))]
)
def test_the_output_cannot_be_the_checkpoint(link, checkpoint, monkeypatch):
    monkeypatch.chdir(checkpoint.parent)
    if link:
        getattr(os, link)(checkpoint, "other.json")
    words = ["simulate", "perceptron", "alpha=1", "--size=6", "--samples=3", "-o"]
    output = "other.json" if link else checkpoint.name
    status, _, err = run([*words, output, "--checkpoint", str(checkpoint)])
    assert status == 2 and "overwrite the checkpoint" in err
    assert checkpoint.read_bytes() == (SAMPLES / "checkpoint.jsonl").read_bytes()
    assert run([*words, "new.json", "--checkpoint", "new.json"])[0] == 2


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664], ids=oct)
def test_an_overwritten_file_keeps_its_permissions_and_its_links(mode, tmp_path):
    result, file, link = replica.load(SAMPLES / "fit.json"), tmp_path / "file", tmp_path / "link"
    file.write_text("old")
    file.chmod(mode)
    link.symlink_to(file)
    text = result.to_json(link)
    assert (file.read_text().strip(), stat.S_IMODE(file.stat().st_mode)) == (text, mode)
    result.to_json(tmp_path / "new")
    (tmp_path / "usual").touch()
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "derivations/notebooks").glob("*.ipynb"))

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@each_notebook
def test_is_kept_without_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(notebook))


def test_a_model_of_ones_own_takes_twelve_lines():
    (path,) = (path for path in NOTEBOOKS if path.stem == "your-own-model")
    first = code_cells(nbformat.read(path, as_version=4))[0].source
    assert ".curve(" in first and ".simulate(" in first
    assert len(first.splitlines()) <= 12


@pytest.mark.notebooks
@each_notebook
def test_runs_and_shows_its_results(path, tmp_path, monkeypatch):
    # The kernel must choose its own backend, or it shows no figures.
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    # An error inside a widget's callback is shown in the widget, and stops nothing.
    for state in notebook.metadata.get("widgets", {}).values():
        outputs += [o for w in state["state"].values() for o in w["state"].get("outputs", [])]
    assert [output for output in outputs if output["output_type"] == "error"] == []
    shown = {kind for output in outputs for kind in output.get("data", {})}
    assert "image/png" in shown and shown & {"text/latex", "text/html"}

"""Sphinx makes a site of the repository's own pages: `sphinx-build -W -c manual . build/site`.

The README gets the table of contents, and the reference its entries. Mathematics becomes MathML as
the site is built, so that it needs no script and no network.
"""

import html
import inspect
import re
import shutil
import sys
from pathlib import Path

from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.ext import mathjax

sys.path.append(str(Path(__file__).parent.parent))

from manual.public import SECTIONS, members

project = html_title = "replica"
root_doc = "README"
include_patterns = ["README.md", "C*.md", "docs/*.md", "derivations/notebooks/*.ipynb"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3
nb_execution_mode = "off"
default_role, autodoc_typehints, napoleon_use_param = "literal", "none", False
smartquotes = False
html_theme, html_math_renderer, html_show_copyright = "furo", "mathml", False
html_static_path, html_css_files = ["static"], ["site.css"]

_CONTENTS = {
    "Start": "tutorial gallery method capabilities",
    "State a system": "hamiltonians single-layer inputs networks hidden-units dynamics queries "
    "smooth-networks own-theory",
    "Derive more": "breaking expansions simulation reports",
    "Notebooks": "first-learning-curve your-own-model hamiltonians phase-transitions "
    "double-descent committee-series expansions smooth-networks queries dynamics",
    "Look up": "glossary interface reference ../CHANGELOG",
    "Judge the results": "papers numerics proofs trust performance",
    "Change the code": "architecture ../CONTRIBUTING",
}
_CODE_OR_MATHEMATICS = re.compile(r"<(pre|code)\b.*?</\1>|\\\((.*?)\\\)|\\\[(.*?)\\\]", re.DOTALL)


def _completed(app: Sphinx, name: str, source: list[str]) -> None:
    for caption, pages in _CONTENTS.items() if name == root_doc else ():
        folder = "derivations/notebooks" if caption == "Notebooks" else "docs"
        listed = "\n".join(f"{folder}/{page}".removeprefix("docs/../") for page in pages.split())
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{listed}\n```\n"
    for title, entries in SECTIONS.items() if name == "docs/reference" else ():
        source[0] += f"\n## {title}\n```{{eval-rst}}\n{''.join(map(_entry, entries))}```\n"


def _entry(entry: object) -> str:
    homes = ("replica.models", "replica", "replica.queries", "replica.derivations")
    home = next((h for h in homes if entry.__name__ in sys.modules[h].__all__), entry.__module__)
    if not inspect.isclass(entry):
        return f".. autofunction:: {home}.{entry.__name__}\n"
    kinds = {name: "method" if callable(member) else "property" for name, member in members(entry)}
    listed = "".join(f"   .. auto{kind}:: {name}\n" for name, kind in kinds.items())
    return f".. autoclass:: {home}.{entry.__name__}\n\n{listed}\n"


def _listed_fractions(latex: str) -> list[str]:
    """The items, if this is a list with fractions. A line can break only between formulas."""
    listed = re.fullmatch(r"\\displaystyle \\left\[(.*\\frac.*)\\right\]", latex)
    items = listed[1].split(r",\ ") if listed else []
    is_whole = all(item.count(r"\left") == item.count(r"\right") for item in items)
    return items if is_whole and len(items) > 1 else []


def _typeset(app: Sphinx, name: str, template: str, context: dict, tree: object) -> None:
    def mathml(found: re.Match[str]) -> str:
        if found[1]:
            return found[0]
        latex = html.unescape(found[2] or found[3])
        latex = re.sub(r"\\(begin|end){split}|(?<=\\\\)\[\d+pt\]", "", latex)
        latex = latex.replace(r"\begin{aligned}", r"\begin{array}{rl}")
        latex = latex.replace(r"\end{aligned}", r"\end{array}")
        if items := _listed_fractions(latex):
            written = "[" + ", ".join(convert(rf"\displaystyle {item}") for item in items) + "]"
        else:
            written = convert(latex, display="inline" if found[2] else "block")
        return written.replace("<mtable", '<mtable displaystyle="true"')

    if "body" in context:
        context["body"] = _CODE_OR_MATHEMATICS.sub(mathml, context["body"])


def _with_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    visitors = (mathjax.html_visit_math, None), (mathjax.html_visit_displaymath, None)
    app.add_html_math_renderer("mathml", *visitors)
    app.connect("source-read", _completed)
    app.connect("html-page-context", _typeset)
    app.connect("build-finished", _with_index)

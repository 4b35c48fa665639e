"""Sphinx's settings. The source folder is the project's own, so the README is the home page."""

import inspect
import pathlib
import re
from typing import Any

from sphinx.application import Sphinx
from sphinx.util.typing import stringify_annotation

import eqfree

project = html_title = "eqfree"
release = eqfree.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_external_toc",
]
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "benchmarks", "eqfree", "site", "tests", "docs/site"]
external_toc_path = "docs/site/navigation.yml"
# The API reference lists its own pages.
suppress_warnings = ["etoc.toctree"]
myst_heading_anchors = 3

templates_path = [str(pathlib.Path(__file__).with_name("templates"))]
autodoc_member_order = "bysource"
# Docstrings give each array's shape, which says more than its type does.
autodoc_typehints = "none"
# Methods that eqfree's own layers call on each other.
INTERNAL = (
    "check_coarse, defines, from_checked, inseparable, missing, normals_per_step, require_shape, "
    "runner, runs_compiled, trial, trial_state, variance_reduction, waiting_time"
)
autodoc_default_options = {"exclude-members": INTERNAL}
napoleon_google_docstring = False
napoleon_attr_annotations = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_show_copyright = False
html_copy_source = False


def name_the_result(
    app: Sphinx, what: str, name: str, member: Any, options: Any, signature: str, result: str
) -> tuple[str, str] | None:
    """Keep a return type that is one of eqfree's records, and so a link to its page."""
    if not inspect.isfunction(member):
        return None
    returned = stringify_annotation(member.__annotations__.get("return"), "smart")
    public = re.sub(r"~eqfree\.[\w.]+\.", "~eqfree.", returned)
    return (signature, public) if public != returned else None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-signature", name_the_result)

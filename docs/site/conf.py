"""Sphinx's settings. The source folder is the project's own, so the README is the home page."""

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

templates_path = ["templates"]
autodoc_member_order = "bysource"
# Docstrings give each array's shape, which says more than its type does.
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_use_ivar = True

html_theme = "furo"
html_show_copyright = False
html_copy_source = False

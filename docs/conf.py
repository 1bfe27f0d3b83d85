project = "xdrain"
author = "the xdrain developers"
copyright = "2026, the xdrain developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
default_role = "py:obj"
autodoc_typehints = "none"
myst_heading_anchors = 3

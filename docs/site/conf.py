"""The manual as a site: `sphinx-build -E -W -c docs/site . build/site`, from the root folder."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "magail"
extensions = ["myst_parser", "navigation", "source_pages"]

root_doc = "README"
include_patterns = ["*.md", "docs/**.md"]
exclude_patterns = [".*", "build", "data", "runs"]

# As GitHub reads a page.
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_digits = False
myst_dmath_allow_space = False
myst_fence_as_directive = ["math"]
myst_heading_anchors = 6
myst_url_schemes = ["http", "https", "mailto", "source"]  # see source_pages.py for the last
smartquotes = False
highlight_language = "none"

html_theme = "furo"
html_title = "magail"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_js_files = ["lines.js"]
html_copy_source = False
html_show_copyright = False
html_use_index = False

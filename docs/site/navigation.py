"""The site's sidebar: a section for each folder, in the order of the README's table of pages."""

import re
import shutil
from pathlib import Path, PurePosixPath

from sphinx.application import Sphinx

# The sections that come first, by their folders. Any other folder follows under its own name.
FIRST = {"docs/tutorials": "Tutorials", "docs": "Guides", "docs/reference": "Reference"}
LAST = {".": "Project"}
TABLE_LINK = re.compile(r"^\| *\[.*?\]\((\S+?)\.md\)", re.MULTILINE)


def add_sidebar(app: Sphinx, page: str, source: list[str]) -> None:
    """Give the front page a hidden table of contents for each folder."""
    if page != app.config.root_doc:
        return
    others = app.env.found_docs - {page}
    listed = [name for name in TABLE_LINK.findall(source[0]) if name in others]
    by_folder: dict[str, list[str]] = {}
    for name in dict.fromkeys([*listed, *sorted(others)]):
        by_folder.setdefault(str(PurePosixPath(name).parent), []).append(name)
    unnamed = {folder: Path(folder).name.title() for folder in by_folder.keys() - {*FIRST, *LAST}}
    for folder, caption in (FIRST | dict(sorted(unnamed.items())) | LAST).items():
        if folder in by_folder:
            names = "\n".join(by_folder[folder])
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{names}\n```\n"


def write_index(app: Sphinx, error: Exception | None) -> None:
    """Copy the front page to the name under which a web server looks for it."""
    if error is None:
        shutil.copy(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    """Sphinx calls this."""
    app.connect("source-read", add_sidebar)
    app.connect("build-finished", write_index)

"""A page of the site for each file or folder of the repository that the manual links to.

So a relative link such as `../algo/ppo.py#L10-L20` leads to those lines on the site, as it does on
GitHub. MyST would offer the file as a download and drop the lines, so the link is passed through it
as an address with the scheme `source:`.
"""

import html
import os
import re
from collections.abc import Iterator
from pathlib import Path

from docutils import nodes
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import TextLexer, find_lexer_class_for_filename
from sphinx.application import Sphinx

SCHEME = "source:"
LINK_TARGET = re.compile(r"(?<=\]\()(?P<path>[^\s():#]+)(?=[#) ])")
BINARY_ENDINGS = (".gif", ".png", ".jpg", ".svg", ".mp4", ".pth", ".npz", ".onnx", ".pkl")


def mark_links(app: Sphinx, page: str, source: list[str]) -> None:
    """Give each such link the scheme. One that leads nowhere is left for MyST to warn of."""
    folder = (app.srcdir / page).parent

    def marked(link: re.Match[str]) -> str:
        target = Path(os.path.normpath(folder / link["path"]))
        if not (target.exists() and _is_shown(target)):
            return link[0]
        return SCHEME + target.relative_to(app.srcdir).as_posix()

    source[0] = LINK_TARGET.sub(marked, source[0])


def _is_shown(path: Path) -> bool:
    """Whether it gets a page here. A Markdown file is a page already."""
    return path.suffix not in (".md", *BINARY_ENDINGS)


def resolve_links(app: Sphinx, doctree: nodes.document, page: str) -> None:
    """Lead each marked link to the page of its file."""
    for link in _marked_links(doctree):
        path, mark, lines = link["refuri"].removeprefix(SCHEME).partition("#")
        link["refuri"] = app.builder.get_relative_uri(page, _page_name(path)) + mark + lines
        link["internal"] = True


def _marked_links(doctree: nodes.document) -> list[nodes.reference]:
    links = doctree.findall(nodes.reference)
    return [link for link in links if link.get("refuri", "").startswith(SCHEME)]


def _page_name(path: str) -> str:
    return f"source/{path}"


def source_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
    """The name, the content and the template of each page."""
    linked = {
        app.srcdir / link["refuri"].removeprefix(SCHEME).partition("#")[0]
        for page in app.env.found_docs
        for link in _marked_links(app.env.get_doctree(page))
    }
    inside = {path for folder in linked for path in folder.glob("**/*") if _is_listed(path)}
    for path in sorted(linked | inside):
        name = path.relative_to(app.srcdir).as_posix()
        content = _listing(path) if path.is_dir() else _highlighted(path)
        title = html.escape(name)
        yield _page_name(name), {"title": title, "body": f"<h1>{title}</h1>{content}"}, "page.html"


def _is_listed(path: Path) -> bool:
    return _is_shown(path) and "__pycache__" not in path.parts


def _listing(folder: Path) -> str:
    items = []
    for path in sorted(folder.iterdir()):
        name = html.escape(path.name)
        if _is_listed(path):
            items.append(f'<li><a href="{html.escape(folder.name)}/{name}.html">{name}</a></li>')
        elif path.is_file():
            items.append(f"<li>{name}</li>")
    return f"<ul>{''.join(items)}</ul>"


def _highlighted(file: Path) -> str:
    lexer = find_lexer_class_for_filename(file.name) or TextLexer
    formatter = HtmlFormatter(linenos="inline", linespans="line", cssclass="highlight source")
    return highlight(file.read_text("utf-8"), lexer(stripnl=False), formatter)


def setup(app: Sphinx) -> None:
    """Sphinx calls this."""
    app.connect("source-read", mark_links)
    app.connect("doctree-resolved", resolve_links)
    app.connect("html-collect-pages", source_pages)

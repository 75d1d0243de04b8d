"""Bring docs/reference/ and the docs' links to source lines up to date with the code.

Run it as `python docs/generate.py` after changing an option, a preset or a public name.
"""

from pathlib import Path

from generation import api, commands, links, options

DOCS = Path(__file__).resolve().parent
REFERENCES = {"commands.md": commands.page, "options.md": options.page, "api.md": api.page}
NOTICE = "<!-- Generated from the code by `python docs/generate.py`. Do not edit it by hand. -->"


def stale_pages() -> dict[Path, str]:
    """Each page that does not match the code, with the text that it should have."""
    wanted = {page: links.with_current_lines(page) for page in links.pages(DOCS.parent)}
    for name, write_page in REFERENCES.items():
        wanted[DOCS / "reference" / name] = f"{NOTICE}\n\n{write_page()}"
    return {
        page: text
        for page, text in wanted.items()
        if not page.exists() or page.read_text("utf-8") != text
    }


if __name__ == "__main__":
    for page, text in stale_pages().items():
        page.write_text(text, "utf-8", newline="\n")
        print(f"wrote {page.relative_to(DOCS.parent)}")

"""The report's HTML. It is built as a tree, so that no name or path can become markup."""

import base64
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import Element, tostring

from magail.reporting import plots, table
from magail.reporting.runs import Group, Run

POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222 }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ddd }
img, video { max-width: 100% }
div { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #ddd; text-align: left }
td { white-space: nowrap }
td:first-child, details td { white-space: normal; overflow-wrap: anywhere; min-width: 12rem }
.warning { background: #fff4e0; border-left: 4px solid #e69f00; padding: .4rem .8rem }
.aside { color: #666 }
"""


def tag(name: str, /, *content: Any, **attributes: str) -> Element:
    element = Element(
        name, {key.strip("_").replace("_", "-"): value for key, value in attributes.items()}
    )
    for item in content:
        if isinstance(item, Element):
            element.append(item)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + str(item)
        else:
            element.text = (element.text or "") + str(item)
    return element


def _embedded(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _figure(svg: bytes, description: str) -> Element:
    return tag("img", src=_embedded("image/svg+xml", svg), alt=description)


def _table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> Element:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag(
        "div",
        tag(
            "table",
            tag("tr", *(tag("th", cell.replace("_", " ").replace("/", " ")) for cell in head)),
            *body,
        ),
    )


def _number(mean: float, half: float = math.nan) -> str:
    if not math.isfinite(mean):
        return ""
    layout = ",.0f" if abs(mean) >= 100 else ".3f" if abs(mean) < 10 else ".1f"
    return f"{mean:{layout}}" + (f" ± {half:{layout}}" if half > 0 else "")


def _name(index: int, group: Group) -> Element:
    return tag("span", tag("span", "■ ", style=f"color: {plots.colour(index)}"), group.label)


def render(groups: Sequence[Group]) -> str:
    groups = sorted(groups, key=_env)
    keys = table.columns(groups)
    rows = [
        [_name(index, group), len(group.runs)]
        + [_number(*summary.get(key, (math.nan,))) for key in keys]
        + [sum(len(run.findings) for run in group.runs)]
        for index, group in enumerate(groups)
        for summary in [table.summarise(group)]
    ]
    body = [
        tag("h1", "magail report"),
        _table(["Config", "Seeds", *keys, "Warnings"], rows),
        tag(
            "p",
            "Each run's selected model, as magail eval scores it. Figures are means over the "
            "seeds, "
            "± half of their 95% confidence interval. One seed has none.",
            class_="aside",
        ),
    ]
    for env, numbered in itertools.groupby(enumerate(groups), lambda pair: _env(pair[1])):
        indices, same = zip(*numbered, strict=True)
        body += [
            tag("h2", f"Learning curves: {env}"),
            _figure(plots.curves(same, indices[0]), "Learning curves"),
            tag(
                "p", "Each seed, their mean, and from three seeds on its interval.", class_="aside"
            ),
        ]
        body.append(
            tag(
                "p", *(part for i in indices for part in (_name(i, groups[i]), " ")), class_="aside"
            )
        )
    for index, group in enumerate(groups):
        body += _section(index, group)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "magail report"),
        tag("style", STYLE),
    )
    return "<!doctype html>\n" + tostring(
        tag("html", head, tag("body", *body), lang="en"), "unicode", "html"
    )


def _env(group: Group) -> str:
    return group.runs[0].saved["config"]["env"]


def _section(index: int, group: Group) -> list[Element]:
    first, keys = group.runs[0], table.columns([group])
    seeds = [
        [
            run.folder,
            run.saved["config"]["seed"],
            *(_number(table.figures(run)[key]) for key in keys),
        ]
        for run in group.runs
    ]
    parts = [
        tag("h2", _name(index, group)),
        _table(["Run", "Seed", *keys], seeds),
        tag("h3", "Warnings"),
    ]
    warnings = [
        tag("p", tag("b", f"{run.folder}, step {one.steps:,}: "), one, class_="warning")
        for run in group.runs
        for one in run.findings
    ]
    parts += warnings or [tag("p", "None were recorded.")]
    parts += [
        tag("p", f"{run.folder}: {gap}", class_="aside") for run in group.runs for gap in run.gaps
    ]
    if first.video:
        player = tag(
            "video",
            src=_embedded("video/mp4", first.video),
            controls="",
            loop="",
            muted="",
            autoplay="",
        )
        parts += [tag("h3", f"The policy of {first.folder}"), player]
    if first.states:
        parts += [
            tag("h3", "Expert and policy"),
            tag(
                "p",
                "The features in which they differ most, with the distance in the expert's "
                "standard deviations.",
                class_="aside",
            ),
            _figure(
                plots.distributions(*first.states, index), "Distributions of expert and policy"
            ),
        ]
    options = tag(
        "details", tag("summary", "Options"), _table(["Option", "Value"], first.options.items())
    )
    return [*parts, tag("h3", "Provenance"), *map(_provenance, group.runs), options]


def _provenance(run: Run) -> Element:
    rows = [("Command", line) for line in run.command.splitlines()]
    rows += [(file["name"], f"SHA-256 {file['sha256']}") for file in run.saved["data"]]
    versions = ", ".join(f"{name} {number}" for name, number in run.saved["versions"].items())
    return tag(
        "details",
        tag("summary", run.folder),
        _table(["What", "Value"], [*rows, ("Versions", versions)]),
    )

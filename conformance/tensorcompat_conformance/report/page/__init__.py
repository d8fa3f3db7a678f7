"""The report as one HTML page that needs no other file. Without scripts it lacks only filters."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from tensorcompat import __version__
from tensorcompat.core.dtypes import ALL_DTYPES
from tensorcompat_conformance.report.baseline import Change
from tensorcompat_conformance.report.results import CHECKS, OUTCOMES, Cell, Finding, Report, summary

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
# A passing cell gets darker as its error reaches these fractions of the tolerance.
_SHADES = (0.01, 0.1, 0.5)


class _Markup(str):
    """What `_tag` made. All other text is escaped."""


def _tag(name: str, /, *children: str | Iterable[str], **attributes: object) -> _Markup:
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
    )
    if name in ("input", "meta"):
        return _Markup(f"<{name}{listed}>")
    flat = [x for child in children for x in ([child] if isinstance(child, str) else child)]
    inside = "".join(x if isinstance(x, _Markup) else escape(x) for x in flat)
    return _Markup(f"<{name}{listed}>{inside}</{name}>")


def _asset(name: str) -> _Markup:
    return _Markup(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def render(report: Report, changes: Sequence[Change] | None) -> str:
    """`changes` are those since a baseline, if there is one."""
    title = "Frameworks' own ops against the definition" if report.native else "Conformance report"
    if report.implementation is not None:
        title = f"{report.implementation} against the definition"
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", f"tensorcompat: {title}"),
        _tag("style", _asset("style.css")),
    )
    about = f"tensorcompat {__version__}, seed {report.seed}, {report.examples:,} examples an op"
    sound = report.complete and not report.failures
    body = _tag(
        "body",
        _tag("h1", title),
        _tag("p", _tag("strong", report.tally(), class_="good" if sound else "bad"), " ", about),
        _tags("p", report.notes),
        _tag("p", report.elements_tally()),
        _filters(report),
        _legend(),
        _tag("div", _heat_map(report), class_="scroll"),
        _tag("p", "No cell matches these filters.", id="nothing", hidden=""),
        [] if changes is None else _changes(changes),
        [_tag("h2", "Failures")] if report.failures else [],
        map(_failure, report.failures),
        _tag("script", _asset("filters.js")),
    )
    return f"<!doctype html>\n{_tag('html', head, body, lang='en')}\n"


def _filters(report: Report) -> str:
    choices = {
        "backend": list(report.backends),
        "dtype": [x for x in ALL_DTYPES if any(x == cell.dtype for cell in report.cells.values())],
        "check": CHECKS,
        "outcome": ("failed", *OUTCOMES),
    }
    menus = [
        _tag(
            "label",
            name,
            _tag("select", _tag("option", "all", value=""), _tags("option", values), id=name),
        )
        for name, values in choices.items()
    ]
    search = _tag("label", "op", _tag("input", id="op", type="search", placeholder="any"))
    return _tag("div", search, menus, id="filters")


def _tags(name: str, texts: Iterable[str]) -> list[str]:
    return [_tag(name, text) for text in texts]


def _legend() -> str:
    keys = {f"pass shade{i}": f"{limit:.0%}" for i, limit in enumerate((*_SHADES, 1))}
    keys |= {outcome: outcome for outcome in OUTCOMES if outcome != "pass"}
    return _tag(
        "p",
        "Each square is one dtype and check. Passes, by error as a share of the tolerance: up to",
        (_tag("span", _tag("i", class_=f"square {kind}"), text) for kind, text in keys.items()),
        id="legend",
    )


def _heat_map(report: Report) -> str:
    headings = [
        _tag(
            "th",
            f"{name} {about['version']}",
            _tag("small", f"Python {about['python']}, NumPy {about['numpy']}, {about['device']}"),
            scope="col",
            data_backend=name,
        )
        for name, about in report.backends.items()
    ]
    rows = [
        _tag("tr", _tag("th", op, scope="row"), (_entry(report, *entry) for entry in row.items()))
        for op, row in report.grid().items()
    ]
    header = _tag("thead", _tag("tr", _tag("th", "op", scope="col"), headings))
    return _tag("table", header, _tag("tbody", rows), id="map")


def _entry(report: Report, backend: str, cells: Sequence[Cell]) -> str:
    word = summary(cells)
    ordered = sorted(
        cells, key=lambda cell: (CHECKS.index(cell.check), ALL_DTYPES.index(cell.dtype))
    )
    share = _share(max(cell.error for cell in cells)) if word == "pass" else ""
    label = _tag("span", _tag("b", word), _tag("small", share), class_="label")
    squares = (_square(cell, report.not_compared[cell.place]) for cell in ordered)
    return _tag("td", label, squares, data_backend=backend, data_word=word)


def _share(error: float) -> str:
    if error == 0:
        return "exact"
    if error > 1:
        return f"{error:.3g} times" if math.isfinite(error) else "beyond"
    return f"{error:.0%}" if error >= 0.01 else "<1%"


def _square(cell: Cell, not_compared: int) -> str:
    shade = sum(cell.error > limit for limit in _SHADES)
    told = cell.detail or f"error against tolerance: {_share(cell.error)}"
    told += f"; {not_compared:,} elements not compared" * bool(not_compared)
    link = {"href": f"#{_anchor(cell)}"} if cell.failed else {}
    return _tag(
        "a",
        class_=f"square {cell.outcome} shade{shade}",
        title=f"{cell.dtype} {cell.check}: {cell.outcome}, {cell.cases} cases; {told}",
        data_word=summary([cell]),
        data_error=cell.error,
        data_share=_share(cell.error),
        **_filtered_by(cell),
        **link,
    )


def _anchor(cell: Cell) -> str:
    return f"{cell.op}-{cell.backend}-{cell.dtype}-{cell.check}"


def _filtered_by(cell: Cell) -> dict[str, str]:
    keys = ("op", "backend", "dtype", "check", "outcome")
    return {f"data_{key}": getattr(cell, key) for key in keys}


def _changes(changes: Sequence[Change]) -> list[str]:
    items = [_tag("li", str(x), class_="bad" if x.is_worse else "good") for x in changes]
    return [_tag("h2", "Since the baseline"), _tag("ul", items or [_tag("li", "No change.")])]


def _failure(cell: Cell) -> str:
    heading = f"{cell.title}: {cell.outcome}"
    findings = [part for finding in cell.findings for part in _finding(finding)]
    return _tag("section", _tag("h3", heading), findings, id=_anchor(cell), **_filtered_by(cell))


def _finding(finding: Finding) -> list[str]:
    label = "Shrunk reproducer" if finding.shrunk else "Reproducer"
    error = finding.verdict.error
    size = f" ({_share(error)} the tolerance)" if 1 < error < math.inf else ""
    replay = _tag("code", f"tensorcompat replay {finding.case.name}{finding.case.flags}")
    return [
        _tag("p", finding.verdict.detail + size, class_="detail"),
        _tag("details", _tag("summary", label), _tag("pre", finding.script), replay),
    ]

"""The report as JUnit XML: a suite for each backend, and a test for each cell."""

from __future__ import annotations

import re
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from tensorcompat_conformance.report.baseline import Change
from tensorcompat_conformance.report.results import Cell, Report

# XML cannot hold these even when escaped, and frameworks colour their errors with them.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report, changes: Sequence[Change] | None) -> str:
    """`changes` are those since a baseline, if there is one."""
    worse = None if changes is None else {x.cell.title for x in changes if x.is_worse}
    root = Element("testsuites", name="tensorcompat")
    for backend, versions in report.backends.items():
        suite = SubElement(root, "testsuite", name=backend)
        properties = SubElement(suite, "properties")
        for name, value in {"seed": str(report.seed), **versions}.items():
            SubElement(properties, "property", name=name, value=value)
        for _, cell in sorted(report.cells.items()):
            if cell.backend == backend:
                suite.append(_test(cell, worse))
        if not report.complete:
            test = SubElement(suite, "testcase", classname=backend, name="the run")
            SubElement(test, "error", type="interrupted", message="the run was cut short")
    for element in [root, *root]:
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    del root.attrib["skipped"]  # junit-10.xsd has it on a suite alone.
    ElementTree.indent(root)
    text = _FORBIDDEN.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _test(cell: Cell, worse: set[str] | None) -> Element:
    name = f"{cell.op}[{cell.dtype}-{cell.check}]"
    test = Element("testcase", classname=f"{cell.backend}.{cell.op}", name=name)
    if cell.failed if worse is None else cell.title in worse:
        tag = "error" if cell.outcome in ("crash", "timeout") else "failure"
        element = SubElement(test, tag, type=cell.outcome, message=cell.detail)
        element.text = "\n".join(finding.script for finding in cell.findings)
    elif cell.failed:
        SubElement(test, "skipped", message=f"no worse than the baseline: {cell.detail}")
    elif cell.outcome != "pass":
        SubElement(test, "skipped", message=f"{cell.outcome}: {cell.detail}")
    return test

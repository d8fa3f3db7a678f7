"""Writes the pages that come from the code, and those that come from the reports that are given.

A JSON report of `tensorcompat check` gives the support table, and one of `check --native` gives
each framework's page of findings, which git ignores.
"""

from __future__ import annotations

import ast
import html
import importlib
import inspect
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tensorcompat.core import files
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.plugins import load_backend
from tensorcompat.core.quirks import quirks_of
from tensorcompat_conformance.report.results import MISSING, worst_outcome

DOCS = Path(__file__).resolve().parent.parent / "docs"
FRAMEWORKS = {"torch": "PyTorch", "oneflow": "OneFlow", "nnabla": "nnabla"}
# The sections of a page of findings, by how each finding's symptom begins.
SECTIONS = {
    "Wrong results": ("value", "form", "accepts"),
    "The process dies or hangs": ("crash", "timeout"),
    "Valid calls that raise": ("raises",),
}
LONGEST_SCRIPT = 1500
NNABLA_SOURCES = [
    (
        "A Module, function or other callable with a flag for its mode",
        "The port has both modes. A flag is a bool named `training`, `train`, `test`, "
        "`testing`, `eval` or `inference`, with or without `is_` or `_` before it. It may be a "
        "keyword's default, or an attribute, item, closure or global that the source holds. To "
        "capture the other mode, all of them are switched.",
    ),
    (
        "A callable whose mode cannot be set",
        "The port has the mode that the source is in, and raises in the other. This is so for "
        '`lambda x: net(x, test=True)`, for a flag among the inputs, and for `phase="test"`. Use '
        "`functools.partial(net, test=True)` instead of such a lambda.",
    ),
    (
        "A callable without a mode",
        "Both modes do what the source does, with its dropout and batch statistics.",
    ),
    (
        "A file with a training network",
        "Eval is the executor's network. Train is the training network up to its loss, with the "
        "executor's final softmax or sigmoid, and without random crops, flips and the like of the "
        "input. Train raises if it needs other inputs, or if the two networks end in other ways.",
    ),
    (
        "A file without a training network",
        "Eval is the executor's network. Train is the same, but raises if a function such as "
        "batch norm is in its eval form.",
    ),
]


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    cells = ([str(cell).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def page(title: str, introduction: str, *sections: str) -> str:
    return "\n\n".join([f"# {title}", introduction, *sections]) + "\n"


def op_list() -> str:
    by_family = defaultdict(list)
    for name, op in sorted(OPS.items()):
        signature = inspect.signature(op.function)
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        call = signature.replace(parameters=bare, return_annotation=signature.empty)
        meaning = " ".join((inspect.getdoc(op.function) or "").partition(">>>")[0].split())
        family = op.function.__module__.rpartition(".")[2].replace("_", " ").capitalize()
        by_family[family].append((f"`{name}{call}`", meaning))
    return page(
        "Op reference",
        "This page lists every op, which you call as `tc.NAME`. [Ops](ops.md) gives the rules that "
        "they share, and `tensorcompat ops NAME` shows an example of one. `make docs` writes this "
        "page from the docstrings.",
        *(
            f"## {family}\n\n{table(('Op', 'Meaning'), rows)}"
            for family, rows in sorted(by_family.items())
        ),
    )


def defect_list() -> str:
    sections = []
    for backend, title in FRAMEWORKS.items():
        load_backend(backend)
        quirks = sorted(quirks_of(backend), key=lambda quirk: (quirk.ops, quirk.when))
        seen = {version for quirk in quirks for version in quirk.versions}
        versions = ", ".join(sorted(seen, key=lambda version: [*map(int, version.split("."))]))
        rows = [(", ".join(f"`{op}`" for op in q.ops), q.when, q.reason) for q in quirks]
        sections.append(f"## {title} {versions}\n\n{table(('Ops', 'When', 'What happens'), rows)}")
    return page(
        "Framework defects",
        "This page lists what the frameworks get wrong when you call them directly, on a CPU. "
        "Through tensorcompat, each of these calls gives the right value or an `ArgumentError`. "
        "`make docs` writes the page from the records in each backend's `quirks` folder. Each "
        "record has a script that reproduces it, and a test fails once that stops working.",
        "To search for defects yourself, [check the frameworks' own functions]"
        "(checking.md#find-defects-in-a-framework). The second command turns that report into a "
        "page for each framework under `docs/defects/`, where each finding has a script that "
        "needs only that framework.",
        "```sh\ntensorcompat check --native --seed 1 --json native.json\n"
        "make docs REPORT=native.json\n```",
        *sections,
    )


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def title(family: str) -> str:
    return family.replace("_", " ").capitalize()


def torch_op_list() -> str:
    load_backend("torch")
    covered = importlib.import_module("tensorcompat_torch.frontend.aten").covered()
    families = [(title(name), listed(names)) for name, names in covered.items()]
    return page(
        "PyTorch's ops",
        "A [PyTorch model that you port](from-torch.md) may call the ops below, which are listed "
        "under their names in ATen, torch's library of ops. Many more work too, because torch "
        "decomposes them into these. `make docs` writes this page.",
        table(("Family", "Ops"), families),
        "In a port, `topk`, `mode` and `sort` break ties by position, which torch may not do.",
    )


def oneflow_function_list() -> str:
    load_backend("oneflow")
    frontend = importlib.import_module("tensorcompat_oneflow.frontend.translations")
    families = [(title(name), listed(names)) for name, names in frontend.covered().items()]
    return page(
        "OneFlow's functions",
        "These are the functions that a [source](from-oneflow.md) may call, including their "
        "in-place forms. They are listed under their names in `oneflow._C`, which OneFlow's "
        "layers, methods and operators call. Any other function is accepted if all its arguments "
        "are constants. `make docs` writes this page.",
        table(("Family", "Functions"), families),
        "## Not covered",
        listed(frontend.uncovered()),
    )


def nnabla_function_list() -> str:
    load_backend("nnabla")
    frontend = importlib.import_module("tensorcompat_nnabla.frontend.coverage")
    defects = importlib.import_module("tensorcompat_nnabla.frontend.defects").DEFECTS
    families = [(title(name), listed(names)) for name, names in frontend.covered().items()]
    by_defect = defaultdict(list)
    for name, defect in sorted(defects.items()):
        by_defect[defect].append(name)
    return page(
        "nnabla's functions",
        "This page says what an nnabla 1.39 model may contain if you want to [port](porting.md) "
        "it. [Leaving nnabla](leaving-nnabla.md) has the steps that turn one into PyTorch code. "
        "`make docs` writes this page.",
        "## Sources\n\nnnabla has no `train()` and `eval()`, so the port's modes depend on the "
        "kind of source.",
        table(("Source", "Modes of the port"), NNABLA_SOURCES),
        "### Weights and inputs\n\nWeights keep nnabla's names and layouts. Parameters that the "
        "first call makes stay in their scope. A warning names any parameters in the file or the "
        "scope that the source never reads. If it initialises new ones of the same shapes "
        "instead, it is refused, because your weights were probably loaded into another scope.",
        "An example input that has no values gets seeded ones, which are valid indices where the "
        "source reads them as such. An unlinked Variable stops gradients. A source is refused if "
        "its graph depends on the values of an input or a weight, as through `w.d` or a cache, or "
        "if it keeps a Variable from one call to the next.",
        "### Saved networks\n\nIn a file, a buffer gets the values of its generator or "
        "initializer. A random generator draws in each call, and a random initializer draws once, "
        "with nnabla's seed. If an executor has `num_evaluations`, the port gives the mean, the "
        "deviation or the last of that many runs. An axis of which only a part is taken, as by "
        "`x[:, -1]`, keeps its saved size.",
        "## Covered\n\nThe functions are listed under the names that they have in a graph or an "
        ".nnp file, so `F.relu` is `ReLU`. Whatever nnabla builds from these in Python works too, "
        "such as `PF.multi_head_attention`, `PF.lstm_cell` and `F.clip_by_value`. Each one is "
        "tested against nnabla's own function on a CPU, in its values, gradients and state.",
        table(("Family", "Functions"), families),
        "## Not covered\n\nA source that uses one of these is refused, and the error lists each "
        "use with its scope and line. The same goes for a `PythonFunction`, and so for "
        "`tc.custom_vjp` and `tc.numpy_function`.",
        listed(frontend.uncovered()),
        "## Defects and conventions\n\nThe report on a port has a note for each of these "
        "that the model meets.",
        table(
            ("Function", "In nnabla, it"),
            [(listed(names), defect) for defect, names in by_defect.items()],
        ),
    )


def support_table(report: dict[str, Any]) -> str:
    cells = defaultdict(list)
    for cell in report["cells"]:
        cells[cell["op"], cell["backend"]].append(cell)

    def summary(op: str, backend: str) -> str:
        found = cells[op, backend]
        lacking = sorted({cell["dtype"] for cell in found if cell["outcome"] == "unsupported"})
        outcome = worst_outcome(cell["outcome"] for cell in found)
        return outcome + (f", no {', '.join(lacking)}" if lacking else "")

    backends = report["backends"]
    heading = ["Op", *(f"{name} {about['version']}" for name, about in backends.items())]
    coverage = {op: seen for op, seen in report["coverage"].items() if op in OPS}
    ops = sorted(coverage)
    rows = [(f"`{op}`", *(summary(op, backend) for backend in backends)) for op in ops]
    cases: Counter[str] = sum((Counter(seen) for seen in coverage.values()), Counter())
    reached = Counter(name for seen in coverage.values() for name in seen)
    return page(
        "Support",
        f"The outcome of `tensorcompat check --examples {report['examples']} --seed "
        f"{report['seed']}` on a CPU: {sum(cell['cases'] for cell in report['cells']):,} "
        "comparisons of values, gradients, second gradients, results under `recompute` and "
        "errors. `make docs REPORT=report.json` writes this page.",
        table(heading, rows),
        "## Classes of input that the run reached\n\nThe JSON report has these counts for each op.",
        table(
            ("Class", "Ops", "Cases"),
            [(name, reached[name], f"{cases[name]:,}") for name in sorted(cases)],
        ),
    )


def short_script(finding: dict[str, Any]) -> str:
    """The reproducer, with a line that prints the right values in place of its assertions."""
    script, _, comparison = str(finding["script"]).partition("expected = ")
    if not comparison or finding["symptom"] not in ("value", "form"):
        return script.rstrip()
    pairs: Any = ast.parse(comparison.partition("\nfor ")[0], mode="eval").body
    right = ", ".join(ast.unparse(pair.elts[0]) for pair in pairs.elts)
    return f'{script}print(results, "should be", [{right}])'


def first_words(detail: str) -> str:
    """A message without its stack, or the paths of the machine that built the framework."""
    words = re.sub(r" in \w+\n/\S+", ":", detail.partition("\n  File")[0]).split()
    return " ".join(word for word in words if not word.startswith("/"))[:160]


def entry(alike: Sequence[dict[str, Any]]) -> str:
    shown = min(alike, key=lambda finding: len(finding["script"]))
    ops = ", ".join(sorted({finding["op"] for finding in alike}))
    about = ", ".join([shown["check"].replace("_", " "), shown["dtype"], *shown["traits"]])
    summary = f"<b>{ops}</b> ({about}): {html.escape(first_words(shown['detail']), quote=False)}"
    script = short_script(shown)
    if len(script) > LONGEST_SCRIPT:
        body = f"The input is large. `tensorcompat check {shown['op']} --native` prints a script."
    else:
        body = f"```py\n{script}\n```"
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def findings_page(report: dict[str, Any], backend: str) -> str:
    cells = [cell for cell in report["cells"] if cell["backend"] == backend]
    shrunk = [cell | x for cell in cells for x in cell["findings"] if x["shrunk"]]
    sections = []
    for title, symptoms in SECTIONS.items():
        # An error that several ops raise alike is listed once.
        groups = defaultdict(list)
        for position, x in enumerate(shrunk):
            if x["symptom"].startswith(symptoms):
                raises = x["symptom"].startswith("raises")
                groups[(x["check"], first_words(x["detail"])) if raises else position].append(x)
        if groups:
            sections += [f"## {title}", "\n".join(map(entry, groups.values()))]
    if missing := sorted({cell["op"] for cell in cells if cell["detail"].startswith(MISSING)}):
        sections += ["## Missing ops", ", ".join(f"`{op}`" for op in missing)]
    return page(
        f"Findings in {FRAMEWORKS[backend]} {report['backends'][backend]['version']}",
        f"What `tensorcompat check --native --examples {report['examples']} --seed "
        f"{report['seed']}` found on a CPU. A finding is a difference from tensorcompat's "
        "definition, and may be a documented convention. Open one for its shrunk script. "
        "`make docs REPORT=native.json` writes this page. [Framework defects](../defects.md) "
        "gives the causes that are known.",
        *sections,
    )


def main(*reports: str) -> None:
    files.write_text(DOCS / "op-reference.md", op_list())
    files.write_text(DOCS / "defects.md", defect_list())
    files.write_text(DOCS / "nnabla-functions.md", nnabla_function_list())
    files.write_text(DOCS / "oneflow-functions.md", oneflow_function_list())
    files.write_text(DOCS / "torch-ops.md", torch_op_list())
    for report in (json.loads(Path(path).read_text()) for path in reports):
        if report["native"]:
            for backend in report["backends"]:
                files.write_text(DOCS / "defects" / f"{backend}.md", findings_page(report, backend))
        else:
            files.write_text(DOCS / "support.md", support_table(report))


if __name__ == "__main__":
    main(*sys.argv[1:])

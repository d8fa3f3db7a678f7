import contextlib
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tensorcompat as tc
from support.command_fixtures import GOLDEN, failures
from tensorcompat.cli.parser import DEFAULT_PROGRAMS
from tensorcompat.core.dispatch import OPS
from tensorcompat_conformance.implementation.in_process import InProcessWorker
from tensorcompat_conformance.programs.generator import generate
from tensorcompat_conformance.programs.oracle import UnfairError
from tensorcompat_conformance.programs.program import REGIONS, Leaf, Node, Program, walk
from tensorcompat_conformance.programs.recipes import RECIPES
from tensorcompat_conformance.programs.saved import ProgramReplay, program_of
from tensorcompat_conformance.programs.trial import ProgramTrial
from tensorcompat_conformance.report.results import Report
from tensorcompat_conformance.run.plan import Plan
from tensorcompat_conformance.schedulers import local

SAVED = json.loads((GOLDEN / "program-1.json").read_text())


def checked(backend, **plan):
    report = Report(1, 1)
    local.check(report, Plan(seed=1, **plan), [InProcessWorker(backend, None)], lambda *_: None)
    return report


def chain(*calls, shape=(4, 3), variant=0):
    """A program on x0 and w0. Each call is an op, the names of its tensors, and any keywords."""
    nodes = [
        Node(f"v{i}", op, [{"tensor": name} for name in names.split()], *kwargs)
        for i, (op, names, *kwargs) in enumerate(calls)
    ]
    leaves = [Leaf(name, shape, "float32") for name in ("x0", "w0")]
    return Program("float32", leaves, nodes, seed=0, variant=variant)


def test_a_default_run_has_every_kind_of_program():
    programs = [generate(1, number, "float32") for number in range(DEFAULT_PROGRAMS)]
    assert programs[3] == generate(1, 3, "float32") != generate(2, 3, "float32")
    nodes = [list(walk(program.nodes)) for program in programs]
    assert all(5 <= sum(not node.body for node in each) <= 15 for each in nodes)
    assert {node.op for each in nodes for node in each if node.body} == set(REGIONS)
    assert any(inner.body for each in nodes for node in each for inner in node.body)
    uses = [Counter(name for node in each for name in node.operands) for each in nodes]
    assert sum(any(n > 1 for name, n in used.items() if name[0] == "w") for used in uses) >= 7
    assert max(size for x in programs for leaf in x.leaves for size in leaf.shape) > 500
    for program in programs:
        text = ProgramReplay(program, "numpy", "vjp", None, 1).saved().text
        assert program_of(json.loads(text)) == program
    assert set(RECIPES) <= set(OPS)


def test_each_element_is_counted_once():
    program = generate(1, 0, "float32")
    each_step = 1 + sum(x.size for x in program.weight_arrays())
    report = checked("numpy", ops=[], examples=0, programs=1, dtypes=["float32"])
    assert report.compared.total() == program.steps * each_step


def test_it_finds_a_gradient_that_leaks_into_the_next_backward_pass(monkeypatch):
    """Without this guard, OneFlow's own `autograd.grad` leaves partial gradients behind."""
    tc.asarray(0, "oneflow")
    guard = "tensorcompat_oneflow.autodiff.leaving_nothing"
    with monkeypatch.context() as patch:
        patch.setattr(guard, lambda *_: contextlib.nullcontext())
        (cell,) = checked("oneflow", ops=[], examples=0, programs=1, dtypes=["float32"]).failures
        (finding,) = cell.findings
        program = program_of(json.loads(finding.case.text))
        ops = [node.op for node in walk(program.nodes) if not node.body]
        assert finding.shrunk and len(ops) <= 3 and program.steps == 1
        assert re.match(r"in step 1, the gradient of w\d", finding.verdict.detail)
        with pytest.raises(AssertionError, match="expected"):
            exec(finding.script, {})
        assert not checked("oneflow", ops=ops, examples=10, dtypes=["float32"]).failures
    exec(finding.script, {})


def test_a_static_graph_is_fed_anew(monkeypatch):
    def relu_of_the_first_batch(x):
        return tc.mul(x, tc.asarray(tc.to_numpy(x) > 0, like=x))

    worker = InProcessWorker("nnabla", None)
    calls = ("mul", "x0 w0"), ("relu", "v0")
    static, eager = (ProgramTrial(chain(*calls, variant=variant)) for variant in (0, 1))
    assert not any(static.run(worker, route).failed for route in ("backward", "vjp"))
    monkeypatch.setattr(OPS["relu"], "function", relu_of_the_first_batch)
    for route in ("backward", "vjp"):
        assert static.run(worker, route).detail.startswith("in step 2, the loss is")
        assert not eager.run(worker, route).failed


# Both are x0 * w0 + x0 but for rounding.
TWINS = ("mul", "x0 w0"), ("add", "v0 x0"), ("add", "v1 w0"), ("sub", "v2 w0")


@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        ([*TWINS, ("maximum", "v1 v3")], "close to a tie"),
        ([*TWINS, ("sub", "v1 v3")], "too small"),
        ([("mul", "x0 w0"), ("log", "v0")], "too small or too large"),
    ],
)
def test_a_program_that_rounding_decides_is_not_asked(calls, reason):
    with pytest.raises(UnfairError, match=reason):
        ProgramTrial(chain(*calls))


def test_near_ties_in_a_long_sort_are_not_asked_but_exact_ones_are():
    sort = "sort", "v1", {"dim": -1}, 0
    with pytest.raises(UnfairError, match="close to a tie"):
        ProgramTrial(chain(("mul", "x0 w0"), ("sin", "v0"), sort, shape=(8, 600)))
    trial = ProgramTrial(chain(("mul", "x0 w0"), ("relu", "v0"), sort))
    assert (np.prod([*trial.program.batches()[0], *trial.program.weight_arrays()], 0) < 0).sum() > 4
    assert not trial.run(InProcessWorker("torch", None), "backward").failed


def test_a_failure_is_shrunk_reported_and_replayed(command, check, plant):
    plant("sin is off by 0.1%")
    result, report = check("sin --examples 1 --programs 4 --junit a.xml --html a.html")
    (cell,) = [cell for cell in failures(report) if cell["op"] == "programs"]
    (finding,) = cell["findings"]
    assert (result.status, report["programs"], finding["shrunk"]) == (1, 4, True)
    assert finding["script"] in result.out
    assert all("def model(" in Path(name).read_text() for name in ("a.xml", "a.html"))
    again = command("replay", finding["case"])
    assert (again.status, finding["script"] in again.out) == (1, True)
    plant("")
    assert command("replay", finding["case"])[:2] == (
        0,
        "# programs on faulty, float32, gradient: pass\n",
    )


def test_the_flag_alone_checks_only_programs(command):
    assert command("check --programs 1 --backend numpy --seed 1 --json a.json").status == 0
    assert {cell["op"] for cell in json.loads(Path("a.json").read_text())["cells"]} == {"programs"}
    assert command("check --programs 1 --dtype bool").refused("float32 or float64")
    assert command("check --programs 1 --native").refused("--native")
    assert command("check --programs=-1").refused("from 0")


def test_a_saved_program_of_format_1_stays_readable(command):
    assert command("replay", GOLDEN / "program-1.json").status == 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"route": "train"}, "route cannot be"),
        ({"nodes": [SAVED["nodes"][0] | {"op": "train"}]}, "op cannot be 'train'"),
        ({"nodes": [SAVED["nodes"][0] | {"name": "v0 = print(1)"}]}, "name cannot be"),
        ({"leaves": []}, "a tensor cannot be"),
        ({"leaves": [SAVED["leaves"][0] | {"shape": [10**5] * 3}]}, "shape cannot be"),
        ({"nodes": []}, "nothing to compare"),
    ],
)
def test_a_damaged_program_is_refused(command, change, words):
    Path("case.json").write_text(json.dumps(SAVED | change))
    result = command("replay case.json")
    assert result.refused(words), result

import json
import re
import runpy
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from support.command_fixtures import CHECKOUT, failures, run_script
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.dtypes import DTYPES
from tensorcompat.workers.client import Worker
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.implementation.in_process import InProcessWorker
from tensorcompat_conformance.native import edge_cases, nnabla_calls, programs
from tensorcompat_conformance.native.trial import NativeTrial, execute


def native(command, line):
    result = command(f"check --native --dtype float32 --seed 1 --json report.json {line}")
    return result, json.loads(Path("report.json").read_text())


def shrunk(report, op, check, words):
    return next(
        finding
        for cell in failures(report)
        for finding in cell["findings"]
        if (cell["op"], cell["check"]) == (op, check) and words in finding["detail"]
    )


def test_it_finds_nnablas_defects_and_missing_ops(command):
    result, report = native(command, "gelu floor sin unfold --backend nnabla --examples 15")
    assert (result.status, report["native"]) == (1, True)
    assert re.search(r"unfold +missing", result.out)
    assert re.search(r"sin +pass", result.out)
    for finding in (
        shrunk(report, "gelu", "value", "expected"),
        shrunk(report, "floor", "gradient", "expected 0"),
    ):
        assert finding["shrunk"]
        assert not re.search(r"tensorcompat|\btc\.", finding["script"])
        assert "AssertionError" in run_script(finding["script"]).stderr
    assert command("replay", finding["case"]).status == 1
    assert command("check gelu --baseline report.json").refused("--native")


def test_it_finds_oneflows_wrong_values_and_crashes(command):
    _, report = native(command, "unfold --backend oneflow --examples 20")
    assert shrunk(report, "unfold", "value", "raised")
    crash = shrunk(report, "unfold", "invalid_input", "the process died")
    assert run_script(crash["script"]).returncode < 0


def test_torchs_sound_ops_pass_to_the_second_order(command):
    result, report = native(command, "sin matmul sort --backend torch --examples 10")
    assert result.status == 0, result.out
    assert "second_gradient" in {cell["check"] for cell in report["cells"] if cell["cases"]}


def test_a_backend_without_ops_of_its_own_is_refused(command):
    assert command("check --native --backend numpy").refused("--native", "numpy")


def test_the_table_for_nnabla_names_real_ops_and_functions():
    import nnabla.functions

    assert set(nnabla_calls.COUNTERPARTS) <= set(OPS)
    paths = {found.path for found in nnabla_calls.COUNTERPARTS.values()}
    assert [path for path in paths if not hasattr(nnabla.functions, path[2:])] == []


@pytest.mark.parametrize("backend", programs.IMPORTS)
def test_text_in_a_case_stays_text(backend):
    text = "1'\n+ undefined"
    case = Case("softmax", "float32", [{"leaf": 0}, text], {}, [np.ones(2, "float32")], ["plain"])
    assert programs.call_of(case, backend).endswith(f"(x0, {text!r})")


def test_one_ops_defects_are_told_apart_and_published(command):
    _, report = native(command, "sign --backend nnabla")
    (cell,) = [cell for cell in failures(report) if cell["check"] == "value"]
    assert {(), ("NaN",)} <= {tuple(x["traits"]) for x in cell["findings"] if x["shrunk"]}

    generator = runpy.run_path(str(CHECKOUT / "scripts" / "generate_docs.py"))
    page = generator["findings_page"](report, "nnabla")
    script = re.search(r"\(value, float32\).*?```py\n(.*?)```", page, re.DOTALL)[1]
    found, right = run_script(script).stdout.split(" should be ")
    assert found != right.strip()


def case_of(op, array, *args, layout="plain", **fields):
    leaf = np.array(array, "float32")
    return Case(op, "float32", [{"leaf": 0}, *args], {}, [leaf], [layout], [0], **fields)


SQUARE = np.arange(1.0, 5).reshape(2, 2, 1)
# For each trait, a call that is right but for it.
FURTHER_WAYS = {
    "torch": {
        "third derivative": case_of(
            "layer_norm", [1, -1, 3], (3,), labels=[edge_cases.THIRD_ORDER]
        ),
        "transposed": case_of("as_strided", [[1, 2], [3, 4]], (4,), (1,), layout="transposed"),
    },
    "oneflow": {"detached": case_of("reshape", [[7], [1]], (1,), layout="offset")},
    "nnabla": {
        "nn.grad": case_of("flip", [1, 2], (0,)),
        "intermediate": case_of(
            "conv_transpose1d", SQUARE, {"leaf": 0}, labels=["same tensor twice"]
        ),
        "infinities": case_of("amax", [-np.inf, -np.inf]),
    },
}


@pytest.mark.parametrize("backend", FURTHER_WAYS)
def test_a_failure_names_what_brings_it_about_and_its_script_fails(backend):
    with Worker(backend, timeout=60) as worker:
        for trait, case in FURTHER_WAYS[backend].items():
            trial = NativeTrial(case, valid=True)
            (_, route), verdict = trial.run({worker: trial.routes_on(worker)}).popitem()
            assert verdict.traits == {trait}
            error = execute(worker, trial.script(route, worker), forked=False)["error"]
            assert error == ("NotImplementedError" if trait == "nn.grad" else "AssertionError")


def test_a_view_that_is_used_twice_is_made_once():
    case = case_of("mul", SQUARE, {"leaf": 0}, layout="offset")
    text = programs.Program(case, "torch", None, (), (), ()).text("value", "", repr)
    assert text.count("[1:]") == 1
    assert "torch.mul(x0, x0)" in text


def test_a_crash_costs_only_a_fork_and_no_fork_outlives_its_worker():
    ids = "import os\nresults = [os.getpid(), os.getppid()]"
    with Worker("nnabla", timeout=60) as worker:
        first, parent = execute(worker, ids, forked=True)["arrays"]
        assert "Aborted" in execute(worker, "import os\nos.abort()", forked=True)["lost"]
        second, same_parent = execute(worker, ids, forked=True)["arrays"]
        assert (first != second, parent) == (True, same_parent)
        fork = psutil.Process(int(second))
        # Stopped, it cannot notice that its channel has closed.
        fork.suspend()
    deadline = time.monotonic() + 60
    with suppress(psutil.NoSuchProcess):
        while fork.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline, "the fork lives on"
            time.sleep(0.01)


def test_aimed_cases_repeat_and_reach_their_classes():
    cases, again = ([x.case for x in edge_cases.valid_examples("amax", DTYPES, "5")] for _ in "ab")
    assert repr(cases) == repr(again)
    tensors = [case.viewed()[0] for case in cases]
    assert any(x.size and np.isneginf(x).all() for x in tensors)
    assert any(x.size > 10**4 and np.unique(x).size == 2 for x in tensors)
    assert any(x.shape == (2,) * 9 for x in tensors)
    assert {x.case.dtype for x in edge_cases.valid_examples("amax", ["int32"], "5")} == {"int32"}


def test_a_finding_counts_for_one_record_and_only_if_its_script_fails():
    rediscovery = runpy.run_path(str(CHECKOUT / "benchmarks" / "rediscovery.py"))
    assert rediscovery["assigned"]([["a", "b"], ["a"], ["a"]]) == {0: "b", 1: "a"}
    finding = {"outcome": "mismatch", "symptom": "value"}
    scripts = {"assert False": True, "assert True": False, "undefined": False}
    with Worker("nnabla", timeout=60) as worker:
        for script, fails in scripts.items():
            assert rediscovery["still_fails"](finding | {"script": script}, worker) == fails


@pytest.mark.parametrize("backend", programs.IMPORTS)
def test_no_op_is_called_missing_that_the_framework_has(backend, monkeypatch):
    worker = InProcessWorker(backend, None)

    def obstacle(op):
        return NativeTrial(case_of(op, 1), valid=False).obstacle(worker) or ""

    assert [op for op in ("hardtanh", "inv", "grid_sample", "conv3d") if obstacle(op)] == []
    assert obstacle("nms_mask") == f"missing: {backend} has no nms_mask"
    if backend == "oneflow":
        assert obstacle("group_norm") == "the suite has no call of flow.nn.GroupNorm"
    # An op that is newer than the tables is looked for too.
    monkeypatch.setattr(programs, "counterpart", lambda backend, op: None)
    assert obstacle("relu6").startswith("the suite has no call of")

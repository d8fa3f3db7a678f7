import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from command_fixtures import CHECKOUT, failures, run_script
from tensorcompat.dispatch import OPS
from tensorcompat_conformance.case import Case
from tensorcompat_conformance.native import nnabla_calls, programs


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
    result, report = native(command, "gelu floor exp unfold --backend nnabla --examples 15")
    assert (result.status, report["native"]) == (1, True)
    assert re.search(r"unfold +missing", result.out)
    assert re.search(r"exp +pass", result.out)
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

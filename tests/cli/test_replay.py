import json
import math
import re
from pathlib import Path

import numpy as np
import pytest

from support.command_fixtures import GOLDEN, failures
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.dtypes import DTYPES
from tensorcompat.workers import codec
from tensorcompat_conformance.generate.case_stream import invalid_examples, valid_cases
from tensorcompat_conformance.report import saved

CASE = json.loads((GOLDEN / "case-1.json").read_text())


def test_a_failure_is_saved_and_replays_until_it_is_mended(command, check, plant):
    plant("a second-order term of sin is dropped")
    result, report = check("sin --dtype float32")
    (path,) = re.findall(r"tensorcompat replay (\S+)", result.out)
    ((finding,),) = [cell["findings"] for cell in failures(report)]
    again = command("replay", path)
    assert again.status == 1
    assert finding["detail"] in again.out
    assert finding["script"] in again.out

    plant("")
    mended = command("replay", finding["case"])
    assert mended[:2] == (0, "# sin on faulty, float32, second_gradient: pass\n")


def test_an_unwritable_cache_costs_only_the_saved_cases(check, plant):
    Path("home").touch()
    plant("sin is off by 0.1%")
    result, report = check("sin")
    assert result.status == 1
    assert "not saved" in result.err
    assert "tensorcompat replay" not in result.out
    assert failures(report)


def test_a_case_of_format_1_stays_readable(command):
    replay = saved.load(GOLDEN / "case-1.json")
    np.testing.assert_array_equal(replay.case.leaves[0], [[1.5, -math.inf], [math.nan, 4]])
    assert replay.case.args == [{"leaf": 0}, (..., None, slice(None, None, -1))]
    assert json.loads(replay.saved().text) == CASE
    assert command("replay", GOLDEN / "case-1.json").status == 0


def test_the_cases_of_every_op_survive_saving(tmp_path):
    path = tmp_path / "case.json"
    for op in OPS:
        invalid = [example.source for example in invalid_examples(op, DTYPES, 1, "")]
        for source in [valid_cases(op, DTYPES, 1, ""), *invalid]:
            case = source.case(np.random.default_rng(1).bytes(256))
            if sum(leaf.size for leaf in case.leaves) > 1000:  # These add only time.
                continue
            path.write_text(saved.Replay(case, "numpy", "value", False, None, 1).saved().text)
            loaded = saved.load(path).case
            loaded.extra_route = case.extra_route
            same = codec.pack(vars(loaded)) == codec.pack(vars(case))
            assert same, f"{case} became {loaded}"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 2}, "newer tensorcompat"),
        ({"op": "open"}, "op cannot be 'open'"),
        ({"route": "dot"}, "route cannot be 'dot'"),
        ({"backend": "os:getcwd"}, "no backend"),
        ({"kwargs": {"a=print(1), b": 1}}, "kwargs cannot be"),
        ({"args": [{"leaf": 1}]}, "leaf cannot be 1"),
        ({"args": [{"$": "array", "of": []}]}, "an argument cannot be"),
        ({"wrt": [5]}, "wrt cannot be 5"),
        ({"timeout": -1}, "timeout cannot be -1"),
        ({"leaves": [CASE["leaves"][0] | {"dtype": "object"}]}, "dtype cannot be 'object'"),
        ({"leaves": [CASE["leaves"][0] | {"shape": [10**9, 10**9]}]}, "damaged"),
        ({"leaves": [CASE["leaves"][0] | {"values": [1, 2, "3,5", 4]}]}, "cannot be '3,5'"),
        ({"leaves": [{}]}, "it has no 'dtype'"),
        ({"route": "vjp"}, "nothing to compare"),
    ],
)
def test_a_damaged_case_is_refused(command, change, words):
    Path("case.json").write_text(json.dumps(CASE | change))
    result = command("replay case.json")
    assert result.refused(words), result

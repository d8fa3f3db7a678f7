import json
import os
import signal
from pathlib import Path

import pytest

from support.command_fixtures import GOLDEN, eventually, failures, has_ended, run_script
from tensorcompat.cli import names


def test_a_sound_backend_passes_every_check(check, tmp_path, monkeypatch):
    monkeypatch.setattr("tensorcompat.cli.terminal._SECONDS_BETWEEN_LINES", float("inf"))
    result, report = check("sin --examples 30")
    assert (result.status, result.err) == (0, "")
    assert result.out.endswith("Repeat with --seed 1.\n")
    assert {cell["outcome"] for cell in report["cells"]} == {"pass"}
    assert len({cell["check"] for cell in report["cells"]}) == 5
    assert sum(cell["cases"] for cell in report["cells"] if cell["check"] == "value") == 30
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


def structure(value):
    if isinstance(value, dict):
        return {key: structure(item) for key, item in value.items()}
    return type(value).__name__


def test_the_report_has_all_that_format_1_has(check, plant):
    plant("sin is off by 0.1%")
    result, report = check("sin")
    golden = json.loads((GOLDEN / "report-1.json").read_text())
    assert (result.status, report["format"]) == (1, 1)
    for pick in (
        lambda report: {key: value for key, value in report.items() if key != "coverage"},
        lambda report: failures(report)[0],
        lambda report: failures(report)[0]["findings"][0],
    ):
        assert structure(pick(golden)).items() <= structure(pick(report)).items()
    assert report["coverage"]["sin"]["0-d"] > 0


def test_a_seed_repeats_a_run(check, plant):
    plant("sin is off by 0.1%")
    first = check("sin")
    assert check("sin") == first
    assert check("sin --seed 2")[1]["cells"] != first[1]["cells"]


def test_names_are_forgiven(command):
    result = command("check tc.Layer-Norm --backend NumPy --dtype FP32 --examples 1 SIN,cos")
    assert result.status == 0
    assert all(f" {op} " in result.out for op in ("layer_norm", "sin", "cos"))
    assert names.resolve(["PyTorch", "torch"], ["torch"], "backend") == ["torch"]


def test_another_interpreter_may_have_a_plugin_that_is_unknown_here():
    assert names.interpreters([("boxes", "a")], ()) == {"boxes": "a"}
    assert names.interpreters([("torch2", "a")], ["numpy,torch2"]) == {"torch2": "a"}


def test_a_narrow_terminal_cuts_no_name_short(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    op = "binary_cross_entropy_with_logits"
    assert f"{op}   pass" in command(f"check {op} --backend numpy --examples 1 --seed 1").out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "COMMAND"),
        ("check convo1d", "did you mean conv1d"),
        ("check --backend jax", "numpy, oneflow, torch"),
        ("check --dtype uint8", "no dtype 'uint8'"),
        ("check conv1d --dtype bool", "nothing to check"),
        ("check --examples 0", "above 0"),
        ("check --timeout nan", "above 0"),
        ("check --exampels 3", "(did you mean --examples?); see `tensorcompat check --help`"),
        ("verify m --backends=torch", "--backends (did you mean --backend?)"),
        ("doctor -x", "unrecognized flag -x; see `tensorcompat doctor --help`"),
        ("ops sin cos", "unrecognized arguments: cos; see `tensorcompat ops --help`"),
        ("env", "required: action;"),
        pytest.param(f"port a.nnp -o {'m' * 300}", "File name too long", id="a long name"),
        ("check --json /dev/null/report.json", "cannot write /dev/null/report.json"),
        ("check --html .", "it is a folder"),
        ("check --junit /dev/null", "not a regular file"),
        ("check --json a --html ./a", "two reports"),
        ("check --baseline absent.json", "cannot read absent.json"),
        ("check --python nnabla", "BACKEND=PATH"),
        ("check --python nnabla=absent/python", "no interpreter at absent/python"),
        ("check --backend numpy --python numpy=true", "numpy failed to load"),
        ("check --python numpy=a --python NumPy=b", "two interpreters"),
        ("check --backend nnabla --python nabla=python", "did you mean nnabla?"),
        ("port a.nnp -o m --python nabla=python", "did you mean nnabla?"),
        ("check --backend numpy --device cuda", "only the device cpu"),
        ("check --backend faulty --device tape", "cannot use the device tape"),
        ("replay absent", "cannot read absent: it is neither a file nor a case in"),
        ("ops convo1d", "did you mean conv1d"),
        ("env install", "name a backend"),
        ("env remove ..", "no installable backend"),
    ],
)
def test_a_wrong_call_gets_one_line_and_status_2(command, line, words):
    result = command(line)
    assert result.refused(words), result


def test_help_loads_the_parser_alone():
    done = run_script("""
import sys, tensorcompat
before = set(sys.modules)
from tensorcompat.cli import main
try:
    main(["check", "--help"])
finally:
    new = sorted(set(sys.modules) - before)
    print(*(x for x in new if x.split(".")[0] not in sys.stdlib_module_names), file=sys.stderr)
""")
    assert (done.returncode, done.stderr) == (0, "tensorcompat.cli tensorcompat.cli.parser\n")


def test_a_full_disk_gets_one_line_and_a_closed_pipe_none(spawn):
    with open("/dev/full", "w") as full:
        process = spawn("tensorcompat", "ops", "sin", stdout=full)
    assert process.communicate(timeout=60)[1].endswith("(No space left on device)\n")
    assert process.returncode == 2

    unread, pipe = os.pipe()
    os.close(unread)
    process = spawn("tensorcompat", "ops", "sin", stdout=pipe)
    os.close(pipe)
    assert (process.communicate(timeout=60)[1], process.returncode) == ("", 141)


def test_a_backend_that_fails_to_load_is_named_with_a_remedy(command, plant):
    plant("no such fault")
    assert command("check sin --backend faulty").refused("faulty failed to load", "Reinstall")


def test_a_device_goes_to_the_backends_that_have_one(check, plant):
    plant("wrong only on the card")
    assert check("sin")[0].status == 0
    _, report = check("sin zeros --device card --backend numpy")
    assert {name: about["device"] for name, about in report["backends"].items()} == {
        "faulty": "card",
        "numpy": "cpu",
    }
    assert {(cell["op"], cell["backend"]) for cell in failures(report)} == {("sin", "faulty")}
    assert "device='card'" in failures(report)[0]["script"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_writes_what_was_found_and_leaves_no_worker(plant, spawn, monkeypatch, how):
    plant("it hangs for a matrix")
    monkeypatch.setenv("PLANTED_HANG_MARK", "hanging")
    line = "check exp sin --backend faulty --examples 12 --seed 1 --json a.json --html a.html"
    # A shell's background job ignores SIGINT, and so would the command.
    process = spawn(
        "tensorcompat",
        *line.split(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    eventually(Path("hanging").exists)
    (worker,) = process.children()
    process.send_signal(how)
    out, err = process.communicate(timeout=60)
    assert process.returncode == 130
    assert [line for line in err.splitlines() if "% " not in line] == []  # Only progress.
    assert has_ended(worker)
    report = json.loads(Path("a.json").read_text())
    assert not report["complete"]
    values = [cell for cell in report["cells"] if (cell["op"], cell["check"]) == ("exp", "value")]
    assert sum(cell["cases"] for cell in values) == 12
    assert "Interrupted" in out
    assert "Interrupted" in Path("a.html").read_text()


def test_ops_lists_and_describes(command):
    assert "\n  conv1d " in command("ops").out
    described = command("ops Conv1D")
    assert described.status == 0
    assert described.out.startswith("tc.conv1d(x: Tensor, /, weight: Tensor")
    assert ">>> " in described.out
    assert "Checked on: float32, float64" in described.out

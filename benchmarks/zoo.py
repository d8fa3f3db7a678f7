"""Ports models that others wrote to every other backend, and rewrites the table of docs/zoo.md."""

from __future__ import annotations

import argparse
import contextlib
import logging
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import zoo_nnabla
import zoo_oneflow
import zoo_torch
from run import TABLE, with_table

import tensorcompat as tc
from tensorcompat.core import trees
from tensorcompat.core.files import write_text
from tensorcompat.porting import exporting
from tensorcompat.porting.verify.report import Report
from tensorcompat.porting.verify.tolerances import largest_error

PAGE = Path(__file__).resolve().parent.parent / "docs" / "zoo.md"
HEADING = "| Model | From | To | Graph | Values | Gradients | Time |"
SOURCES = {"torch": zoo_torch, "oneflow": zoo_oneflow, "nnabla": zoo_nnabla}
TARGETS = {
    "torch": ("nnabla", "oneflow", "numpy"),
    "oneflow": ("torch", "nnabla"),
    "nnabla": ("torch", "oneflow"),
}
ORIGINS = {label: name for name, module in SOURCES.items() for label in module.MODELS}


def errors(report: Report) -> list[str]:
    """Of the graph against its source, and of the port in values and in gradients."""
    source = max(max(agreement[1:]) for agreement in report._agreements)
    own = (largest_error(report._comparisons, values=values) for values in (True, False))
    return [f"{error:.0e}" for error in (source, *own)]


@contextlib.contextmanager
def inference(backend: str) -> Iterator[None]:
    with getattr(sys.modules[backend], "no_grad", contextlib.nullcontext)():
        yield


def seconds(net: Any, model: Any, backend: str) -> float:
    """The best of a few calls on the example. On nnabla the graph is built beforehand."""
    tensors = [tc.asarray(array, backend) for array in model._examples.arrays]
    args, kwargs = model._program.signature.arrange(tensors)

    def outputs() -> list[Any]:
        return [x for x in trees.leaves(net(*args, **kwargs)) if hasattr(x, "shape")]

    def timed(run: Callable[[], object]) -> float:
        start = time.process_time()
        run()
        return time.process_time() - start

    with inference(backend):
        graph = outputs() if backend == "nnabla" else None

        def run() -> object:
            if graph is None:
                return tc.to_numpy(outputs())
            return sys.modules["nnabla"].forward_all(graph, clear_buffer=True)

        return min(timed(run) for _ in range(3 if timed(run) < 1 else 1))


def check(label: str) -> list[str]:
    origin = ORIGINS[label]
    logging.disable(logging.INFO)  # Importing nnabla turns these on.
    tc.manual_seed(0)
    source, inputs, *dynamic = SOURCES[origin].MODELS[label]()
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        tc.capture(source, inputs, *dynamic).save(path := Path(folder, "model.safetensors"))
        model = tc.load(path)
        refused = {"train"} if label in zoo_nnabla.EVAL_ONLY else set()
        assert model._program.refusals.keys() == refused and "batch" in model._examples.sizes, model
        own_time = seconds(source, model, origin)
        for target in TARGETS[origin]:
            report = model.verify(target)
            assert report.ok, report
            ratio = seconds(model.build(target), model, target) / own_time
            cells = label, origin, target, *errors(report), f"{ratio:.2f}"
            lines.append(f"| {' | '.join(cells)} |")
        if origin != "torch":
            report = exporting.write(model, "torch", folder)
            assert report.ok, report
    if label == zoo_torch.GPT2:
        text = zoo_torch.greedy_text(model.build("nnabla"), "nnabla")
        assert text == zoo_torch.greedy_text(source, "torch"), text
        print(f"nnabla and torch both generate {text!r}")
    return lines


def rewrite(label: str, lines: list[str]) -> None:
    page = PAGE.read_text()
    kept = dict(TABLE.findall(page))["zoo"].splitlines()[2:]
    lines = lines + [line for line in kept if line.split(" | ")[0] != f"| {label}"]
    lines.sort(key=lambda line: list(ORIGINS).index(line.split(" | ")[0][2:]))
    table = "\n".join([HEADING, "|---" * 7 + "|", *lines, ""])
    write_text(PAGE, with_table(page, "zoo", table))


def chosen_models(parser: argparse.ArgumentParser) -> list[str]:
    parser.add_argument("words", nargs="*", help="part of a model's name, or its framework")
    words = [word.lower() for word in parser.parse_args().words]
    chosen = [
        x for x in ORIGINS if not words or any(w in x.lower() or w == ORIGINS[x] for w in words)
    ]
    if not chosen:
        parser.error(f"no model matches; choose from {', '.join(ORIGINS)}")
    return chosen


def main() -> int:
    chosen = chosen_models(argparse.ArgumentParser(description=__doc__))
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    failed = []
    for label in chosen:
        start = time.monotonic()
        try:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                lines = process.submit(check, label).result()
        except Exception:
            traceback.print_exc()
            failed.append(label)
            continue
        print(f"{label}, in {time.monotonic() - start:.0f} s", *lines, sep="\n", flush=True)
        rewrite(label, lines)
    if failed:
        print(f"These failed: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())

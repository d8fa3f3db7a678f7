"""Spoils each node of the zoo's models by 0.1%, and counts the mutants that verification catches.

A mutant is one node on one target, with one result or one operand's gradient multiplied by 1.001.
Verification checks each node by itself, so the mutants of a node share one run of the reference and
one of the target, and no other node can take the blame unless it fails unspoiled.
"""

from __future__ import annotations

import argparse
import logging
from collections import Counter
from collections.abc import Iterator, Sequence

from measuring import print_table
from zoo import ORIGINS, SOURCES, TARGETS, chosen_models

import tensorcompat as tc
from tensorcompat.extend import load_backend
from tensorcompat.porting.model import Model
from tensorcompat.porting.verify.nodes import node_cases
from tensorcompat.porting.verify.run_once import GRADIENT
from tensorcompat.porting.verify.tolerances import all_ok, largest_error

FACTOR = 1.001
HEADING = ["Model", "To", "Values caught", "Gradients caught", "False alarms", "Largest error"]


def mutation_rows(label: str, model: Model, targets: Sequence[str]) -> Iterator[list[str]]:
    counts = {target: Counter[str]() for target in targets}
    largest = dict.fromkeys(targets, 0.0)
    for trial in (trial for trial in model._trials if trial.recipes):
        graph = model._program.graph(trial.mode)
        call = trial.call(model._examples, model._weights, graph)
        for case in node_cases(graph, model._weights, call):
            for target, count in counts.items():
                found = case.run(load_backend(target))
                sound = case.compare(found, label)
                count["alarms"] += not all_ok(sound)
                errors = (largest_error(sound, values=values) for values in (True, False))
                largest[target] = max(largest[target], *errors)
                for key, array in found.items():
                    # No factor changes zeros, and integers have no such error.
                    if array.dtype.kind == "f" and array.any():
                        kind = "gradients" if key[0] == GRADIENT else "values"
                        mutant = case.compare_one(key, array * FACTOR, label)
                        count[kind] += 1
                        count[f"{kind} caught"] += not mutant.ok and case.place in mutant.name
                        if mutant.ok:
                            print(f"Missed on {target}: {mutant}")
    for target, count in counts.items():
        shares = (f"{count[f'{kind} caught']} of {count[kind]}" for kind in ("values", "gradients"))
        yield [label, target, *shares, str(count["alarms"]), f"{largest[target]:.0e}"]


def rows_of(label: str) -> Iterator[list[str]]:
    tc.manual_seed(0)
    source, inputs, *dynamic = SOURCES[ORIGINS[label]].MODELS[label]()
    return mutation_rows(label, tc.capture(source, inputs, *dynamic), TARGETS[ORIGINS[label]])


if __name__ == "__main__":
    logging.disable(logging.INFO)  # Importing nnabla turns these on.
    labels = chosen_models(argparse.ArgumentParser(description=__doc__))
    print_table(HEADING, (row for label in labels for row in rows_of(label)))

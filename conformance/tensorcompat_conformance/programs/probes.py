"""The worker's part: trains a program on its backend, and sends back what came out."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import tensorcompat as tc
from tensorcompat.core.backend import Backend
from tensorcompat_conformance.programs import training
from tensorcompat_conformance.programs.program import Leaf, Node, Program


def probe(
    backend: Backend, program: Any, route: str, mode: str, feeds: bool, device: str | None
) -> Iterator[dict[str, Any]]:
    program = _program(program)
    backward = backend.autodiff.backward if backend.autodiff and route == "backward" else None
    try:
        with backend.mode(mode) as like:
            make = functools.partial(tc.asarray, backend=backend.name, like=like, device=device)
            arrays = training.train(
                program.model(), program.weight_arrays(), program.batches(), make, backward, feeds
            )
    except Exception as error:
        yield {"error": type(error).__name__, "message": str(error)}
    else:
        yield {"arrays": [*map(np.asarray, arrays)], "complaint": None}


def _program(fields: dict[str, Any]) -> Program:
    def nodes(records: list[dict[str, Any]]) -> list[Node]:
        return [replace(Node(**record), body=nodes(record["body"])) for record in records]

    leaves = [Leaf(**record) for record in fields["leaves"]]
    return replace(Program(**fields), leaves=leaves, nodes=nodes(fields["nodes"]))

"""Writes a model as a function that needs only NumPy."""

import runpy

import numpy as np

from tensorcompat.extend import Emitter

TEMPLATE = """
from pathlib import Path
import numpy as np

weights = list(np.load(Path(__file__).with_name("weights.npz")).values())

def forward(*inputs):
{body}
    return [{outputs}]
"""
EXPRESSIONS = {
    "input": lambda position: f"inputs[{position}]",
    "linear": lambda x, weight, bias: f"{x} @ {weight}.T + {bias or 0}",
    "relu": lambda x: f"np.maximum({x}, 0)",
    "tanh": lambda x: f"np.tanh({x})",
}


class NumpyEmitter(Emitter):
    description = "NumPy code"
    files = ("model.py", "weights.npz")

    def write(self, path):
        lines, arrays = [], []

        def assigning(expression):
            def add_line(**arguments):
                lines.append(f"    v{len(lines)} = {expression(**arguments)}")
                return f"v{len(lines) - 1}"

            return add_line

        def stored(name, array):
            arrays.append(array)
            return f"weights[{len(arrays) - 1}]"

        table = {op: assigning(expression) for op, expression in EXPRESSIONS.items()}
        outputs = self.translate({**table, "weight": stored, "constant": stored})
        code = TEMPLATE.format(body="\n".join(lines), outputs=", ".join(outputs))
        (path / "model.py").write_text(self.formatted(code))
        np.savez(path / "weights.npz", *arrays)

    def load(self, path):
        return runpy.run_path(str(path / "model.py"))["forward"]

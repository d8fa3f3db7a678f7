"""For each nnabla function, a generator of valid calls. `CASES[name](Draw(seed))` makes one."""

from support.nnabla_cases import (
    functions as functions,
    images as images,
    layers as layers,
    matrices as matrices,
    selections as selections,
    windows as windows,
)
from support.nnabla_cases.drawing import CASES as CASES, Draw as Draw

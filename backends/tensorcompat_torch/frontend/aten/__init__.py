"""Translations of ATen ops, a file for each family. Importing a file registers its translations.

A translation takes a Writer and the op's arguments, adds nodes, and returns the result:

    @translates("add", "rsub.Scalar")
    def _add(g: Writer, x: Operand, other: TensorOrNumber, alpha: Number = 1) -> Value:
        return g.add(x, other, alpha=alpha)

- Ops arrive as the source called them, before any decomposition: `linear`, `max_pool2d`,
  `cross_entropy_loss`, `softmax.int`, `upsample_nearest2d.vec`.
- Arguments follow the op's schema, with its defaults filled in: by position, and by name after the
  schema's `*`. A tensor is an Operand, a symbolic number is a Size, and a dtype is its name.
  `layout`, `device`, `pin_memory`, `memory_format` and `generator` are left out after the `*`.
  A Python number may stand where the schema has a tensor.
- Several results are returned as a list of Values: `g.items(g.sort(x), 2)`. `g.results` has the
  shape and dtype that each must have.
- `add_` and `add.out` use the translation of `add`, unless they have their own. One of its own
  also only returns the new value of the first argument.
- A view needs no declaration. When a result shares memory with the first argument, the translation
  is applied again after each write to that memory, also to a tensor of integer positions. So it
  must only pick or move elements.
- A complex tensor is a real one with one more axis, of length 2. A call with a complex argument or
  result goes only to a translation registered with `translates_complex`.
- Return NotImplemented to have torch's own decomposition tried, as for an op with no translation.
  Raise UntranslatableError("reason") to refuse the call.
"""

from tensorcompat.extend import import_folder
from tensorcompat_torch.frontend.aten.table import covered

import_folder(__name__)

__all__ = ["covered"]

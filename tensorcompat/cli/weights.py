"""`tensorcompat weights`."""

from __future__ import annotations

import sys
from argparse import Namespace

from tensorcompat.errors import ArgumentError
from tensorcompat.porting.checkpoints import formats


def run(arguments: Namespace) -> int:
    source, target = arguments.source, arguments.target
    formats.require_writable(target)
    replaces = target.exists()
    if replaces and source.exists() and target.samefile(source):
        raise ArgumentError(f"cannot write {target}: it is the file to be read")
    checkpoint = formats.read_checkpoint(source)
    formats.write_checkpoint(checkpoint, target)
    for note in checkpoint.notes:
        print(f"tensorcompat: {source}: {note}", file=sys.stderr)
    values = sum(array.size for array in checkpoint.weights.values())
    summary = f"tensors: {len(checkpoint.weights):,}, values: {values:,}"
    if checkpoint.widened:
        summary += f", widened from half precision to float32: {checkpoint.widened:,}"
    print(f"{'Replaced' if replaces else 'Wrote'} {target} ({summary})")
    return 0

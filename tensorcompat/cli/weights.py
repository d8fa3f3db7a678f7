"""`tensorcompat weights`."""

from __future__ import annotations

import sys
from argparse import Namespace

from tensorcompat.checkpoints import formats
from tensorcompat.cli import outputs
from tensorcompat.cli.steps import printable
from tensorcompat.core import files
from tensorcompat.core.errors import ArgumentError


def run(arguments: Namespace) -> int:
    source, target = arguments.source, arguments.target
    write = formats.writer_for(target)
    outputs.require_apart(target, source, "the file to be read")
    files.require_writable(target)
    checkpoint = formats.read_checkpoint(source)
    out = outputs.WeightsFile(target, "weights", force=arguments.force)
    with files.replacing(target, out.approve) as draft:
        try:
            write(checkpoint, draft)
        except (ValueError, RuntimeError) as error:
            raise ArgumentError(f"cannot write {target}: {error}") from None
    out.keep_receipt()
    for note in checkpoint.notes:
        print(printable(f"tensorcompat: {source}: {note}"), file=sys.stderr)
    values = sum(array.size for array in checkpoint.weights.values())
    summary = f"tensors: {len(checkpoint.weights):,}, values: {values:,}"
    if checkpoint.widened:
        summary += f", widened from half precision to float32: {checkpoint.widened:,}"
    print(f"{'Replaced' if out.replaced else 'Wrote'} {target} ({summary})")
    return 0

"""Runs the benchmarks, and rewrites the tables of docs/performance.md.

A benchmark is a module in this folder whose `rows()` gives (work, figure). Further cells are
headed by its `COLUMNS`.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import os
import re
import sys
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from tensorcompat.core.files import write_text

FOLDER = Path(__file__).resolve().parent
PAGE = FOLDER.parent / "docs" / "performance.md"
TABLE = re.compile(r"<!-- bench (\w+) -->\n(.*?)<!-- end -->", re.DOTALL)


def benchmarks() -> list[str]:
    paths = sorted(FOLDER.glob("*.py"))
    return [path.stem for path in paths if re.search(r"^def rows\(", path.read_text(), re.M)]


def cell(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def table(rows: Sequence[Sequence[Any]], columns: Sequence[str] = ()) -> str:
    lines = [["Work", "Measured", *columns]]
    lines.append(["---"] * len(lines[0]))
    lines += [[cell(value) for value in row] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def measure(name: str) -> str:
    module = importlib.import_module(name)
    return table(list(module.rows()), getattr(module, "COLUMNS", ()))


def with_table(page: str, name: str, text: str) -> str:
    """A benchmark that the page lacks gets a section at its end."""
    marked = f"<!-- bench {name} -->\n{text}<!-- end -->"
    if name not in dict(TABLE.findall(page)):
        return f"{page}\n## {name}\n\n{marked}\n"
    return TABLE.sub(lambda found: marked if found[1] == name else found[0], page)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(benchmarks()))
    parser.add_argument("--page", type=Path, default=PAGE, help="the page to rewrite")
    options = parser.parse_args()
    if unknown := set(options.names) - set(benchmarks()):
        parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(benchmarks())}")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    failed = []
    for name in options.names or benchmarks():
        start = time.monotonic()
        try:
            # In a process of its own, no benchmark sees another's imports, memory or crash.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                text = process.submit(measure, name).result()
        except Exception:
            traceback.print_exc()
            failed.append(name)
            continue
        print(f"{name}, in {time.monotonic() - start:.0f} s\n\n{text}", flush=True)
        write_text(options.page, with_table(options.page.read_text(), name, text))
    if failed:
        print(f"These failed, and keep their old figures: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())

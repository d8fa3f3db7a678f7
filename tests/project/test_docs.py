import re
import runpy
from pathlib import Path

import pytest

from tensorcompat.core.dispatch import OPS

CHECKOUT = Path(__file__).parents[2]
DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


# test_guides.py follows the guides, whose code needs their commands to have run.
WITH_EXAMPLES = [page for page in PAGES if blocks(page) and not page.name.startswith("leaving-")]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), scope)
    assert len(scope) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_generated_pages_are_current():
    generator = runpy.run_path(str(CHECKOUT / "scripts" / "generate_docs.py"))
    pages = {"op-reference": "op_list", "defects": "defect_list", "torch-ops": "torch_op_list"}
    for name, function in {**pages, "nnabla-functions": "nnabla_function_list"}.items():
        assert (DOCS / f"{name}.md").read_text() == generator[function](), "run make docs"
    listed = re.findall(r"^\| `(\w+)` ", (DOCS / "support.md").read_text(), re.MULTILINE)
    assert listed == sorted(OPS), "run make docs REPORT=report.json"

"""The suite's own power. benchmarks/conformance.py repeats this under more seeds."""

from tensorcompat.workers.client import Worker


def test_a_default_run_catches_every_planted_fault(plant):
    from planted_faults import CAUGHT_BY_DEFAULT, FAULTS
    from planted_runs import first_failure

    assert len(CAUGHT_BY_DEFAULT) >= 40
    with Worker("faulty", timeout=5) as worker:
        cells = {name: first_failure(worker, name, seed=1)[0] for name in CAUGHT_BY_DEFAULT}
    assert [name for name, cell in cells.items() if cell is None] == []
    # A fault that is itself broken would be caught for the wrong reason.
    raising = [name for name, cell in cells.items() if cell.detail.startswith("raised")]
    assert raising == ["it raises for a matrix"]
    assert all(cells[name].check != "value" for name in cells if FAULTS[name].in_rule)

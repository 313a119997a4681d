"""What counts against a search's budget."""

from datetime import timedelta
from types import SimpleNamespace

from resladder.runtime import budget
from resladder.store.records import now


def test_a_download_is_outside_the_budget_but_loading_torch_for_it_is_not(monkeypatch):
    started = now()
    monkeypatch.setattr(budget, "now", lambda: started + timedelta(seconds=40))
    stage, metrics = SimpleNamespace(kind="weights"), {"fetch_seconds": 25.0}
    record = SimpleNamespace(status="done", stage=stage, seconds=30.0, metrics=metrics)
    run = SimpleNamespace(engine="local", created=started, stages=[SimpleNamespace(kind="select")])
    assert budget.seconds_taken(SimpleNamespace(run=run, records={"weights": record}), None) == 15

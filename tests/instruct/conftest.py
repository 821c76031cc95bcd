import pytest

from paperlib.instruct import client, options, services


@pytest.fixture(autouse=True)
def short_waits_and_no_real_keys(monkeypatch):
    monkeypatch.setattr(services, "FIRST_DELAY", 0.002)
    monkeypatch.setattr(client, "FIRST_POLL", 0.01)
    for name in (*sum(options.KEY_VARIABLES.values(), ()), *options.URL_VARIABLES.values()):
        monkeypatch.delenv(name, raising=False)

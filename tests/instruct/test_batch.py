"""Batch jobs, driven through the real SDK against a loopback server."""

import sqlite3

import pytest
from helpers.fake_gemini import KEY, SPENDING_CAP, FakeGemini, Fault, Finish
from helpers.judged import CENT_A_REPLY, clip, echo, numbered, statuses

from paperlib.errors import PaperlibError
from paperlib.instruct.client import Client
from paperlib.instruct.request import Request
from paperlib.instruct.services import Pacer


def test_a_batch_costs_half_and_shares_the_store(tmp_path):
    outcomes = {"0": Finish("SAFETY", blocked=True), "1": Fault(400, "Bad audio.")}
    requests = [Request(str(n), (clip(tmp_path / f"{n}.wav", n),)) for n in range(5)]
    with FakeGemini(lambda call: outcomes.get(call.prompt, call.prompt), usage=(9, 0, 1_000)) as server:
        client = Client(server.options(batch=True, **CENT_A_REPLY))
        answers = client.ask(requests)
        assert [answer.value or answer.status for answer in answers] == ["blocked", "refused", "2", "3", "4"]
        assert client.budget.spent == pytest.approx(4 * 0.005) and len(server.jobs) == 1
        assert Client(server.options()).ask(requests[2:]) == answers[2:]
    assert [call.audio for call in server.calls] == [[request.audio[0].read_bytes()] for request in requests]


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("again_in_batch", [True, False])
@pytest.mark.parametrize("confirmed", [True, False], ids=["while waiting", "before the job's name arrived"])
def test_a_submitted_job_is_resumed(monkeypatch, confirmed, again_in_batch):
    with FakeGemini(echo) as server:
        server.batch_state, server.after_create = "BATCH_STATE_RUNNING", None if confirmed else Fault(hang=0)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Pacer, "sleep", interrupt)
            Client(server.options(batch=True)).ask(numbered(3))
        server.batch_state = "BATCH_STATE_SUCCEEDED"
        client = Client(server.options(batch=again_in_batch))
        assert client.estimate(numbered(3)).to_send == 0
        assert [answer.value for answer in client.ask(numbered(3))] == ["0", "1", "2"]
    assert (len(server.jobs), len(server.calls), client.store.jobs()) == (1, 3, [])


def leave_a_job(server, monkeypatch, requests, **options):
    server.batch_state = "BATCH_STATE_RUNNING"
    client = Client(server.options(batch=True, **options))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Pacer, "sleep", interrupt)
        client.ask(requests)
    assert "still to collect" in client.account()
    server.batch_state = "BATCH_STATE_SUCCEEDED"


def test_a_resumed_job_counts_towards_the_cap(monkeypatch):
    options = {"max_cost": 0.052, **CENT_A_REPLY}
    with FakeGemini(echo, usage=(9, 0, 1_000)) as server:
        leave_a_job(server, monkeypatch, numbered(30), **options)
        client = Client(server.options(batch=True, **options))
        assert statuses(client.ask(numbered(30))).count("ok") == len(server.calls) == 10
    assert "10, for USD 0.0500" in client.account()


def test_a_job_that_the_server_denies_is_bought_again_only_on_request(monkeypatch):
    with FakeGemini(echo) as server:
        leave_a_job(server, monkeypatch, numbered(3))
        server.jobs.clear()  # as another project's key would find it
        for _ in range(2):
            with pytest.raises(PaperlibError, match="--drop-jobs"):
                Client(server.options(batch=True)).ask(numbered(3))
        client = Client(server.options(drop_jobs=True))
        assert (len(server.calls), client.estimate(numbered(3)).to_send) == (3, 3)
        assert statuses(client.ask(numbered(3))) == ["ok"] * 3 and not client.store.jobs()


def test_results_that_arrive_cut_short_are_collected_later_and_not_bought_again(monkeypatch):
    with FakeGemini(echo) as server:
        leave_a_job(server, monkeypatch, numbered(3))
        whole = server.files["files/results0"]
        server.files["files/results0"] = whole[:-9]
        assert statuses(Client(server.options()).ask(numbered(3))) == ["not asked"] * 3
        server.files["files/results0"] = whole
        assert statuses(Client(server.options()).ask(numbered(3))) == ["ok"] * 3
    assert len(server.calls) == 3


def test_a_job_whose_creation_seemed_to_fail_is_not_made_twice():
    with FakeGemini(echo) as server:
        server.after_create = Fault(503)
        assert statuses(Client(server.options(batch=True)).ask(numbered(3))) == ["ok"] * 3
    assert len(server.jobs) == 1


def test_an_expired_job_is_named_and_submitted_anew():
    with FakeGemini(echo) as server:
        server.batch_state = "BATCH_STATE_EXPIRED"
        [answer] = Client(server.options(batch=True)).ask(numbered(1))
        assert answer.status == "unavailable" and "expired" in answer.detail
        server.batch_state = "BATCH_STATE_SUCCEEDED"
        assert statuses(Client(server.options(batch=True)).ask(numbered(1))) == ["ok"]


@pytest.mark.parametrize("state", ["FAILED", "EXPIRED", "CANCELLED"])
def test_a_jobs_reason_is_shown_without_the_key(state, caplog):
    with FakeGemini(echo) as server:
        server.batch_state = f"BATCH_STATE_{state}"
        server.batch_error = {"code": 3, "message": f"Line 2 is malformed, for {KEY}."}
        [answer] = Client(server.options(batch=True)).ask(numbered(1))
    for text in (answer.detail, caplog.text):
        assert f"{state.lower()}: Line 2 is malformed, for [key]." in text


def test_each_lines_reason_is_shown(caplog):
    faults = {"0": Fault(400, f"Bad audio for {KEY}."), "1": Fault(500, "Lost."), "2": Fault(500, "Lost.")}
    with FakeGemini(lambda call: faults.get(call.prompt, "fine")) as server:
        Client(server.options(batch=True)).ask(numbered(4))
    assert (
        "1 of 4 requests (Bad audio for [key].)" in caplog.text and "2 of 4 requests (Lost.)" in caplog.text
    )


def test_a_spending_cap_stops_a_submission_and_leaves_no_job():
    with FakeGemini(echo) as server:
        server.before_create = SPENDING_CAP
        client = Client(server.options(batch=True))
        assert statuses(client.ask(numbered(3))) == ["not asked"] * 3
    assert sum("batchGenerate" in path for path in server.paths) == 1 and not server.calls
    assert "spending cap" in client.account() and client.estimate(numbered(3)).to_send == 3


def test_a_spending_cap_inside_a_job_keeps_its_replies_and_starts_no_other():
    with FakeGemini(lambda call: "fine" if call.prompt == "0" else SPENDING_CAP) as server:
        client = Client(server.options(batch=True, max_cost=0.02, **CENT_A_REPLY))
        assert statuses(client.ask(numbered(4))) == ["ok", "refused", "not asked", "not asked"]
    assert len(server.jobs) == 1 and "spending limit" in client.stopped


@pytest.mark.parametrize("batch", [True, False])
def test_a_format_1_job_under_the_retired_name_is_collected_by_default(monkeypatch, batch):
    with FakeGemini(echo) as server:
        leave_a_job(server, monkeypatch, numbered(2), model="models/gemini-2.5-pro")
        sqlite3.connect(Client(server.options()).store.path).execute("PRAGMA user_version = 1")
        client = Client(server.options(batch=batch))
        assert client.estimate(numbered(3)).to_send == 1
        answers = client.ask(numbered(3))
        assert Client(server.options()).ask(numbered(3)) == answers and statuses(answers) == ["ok"] * 3
        assert statuses(Client(server.options(model="gemini-2.5-pro")).ask(numbered(2))) == ["ok"] * 2
    asked = ["gemini-2.5-pro"] * 2 + ["gemini-3.8-flash"]
    assert client.bought == 3 and not client.store.jobs()
    assert [call.model.removeprefix("models/") for call in server.calls] == asked


def test_the_cap_holds_for_batches():
    with FakeGemini(echo, usage=(9, 0, 1_000)) as server:
        client = Client(server.options(batch=True, max_cost=0.052, **CENT_A_REPLY))
        assert statuses(client.ask(numbered(30))) == ["ok"] * 10 + ["not asked"] * 20
    assert len(server.calls) == 10 and "cost cap" in client.stopped


def test_requests_over_the_limit_on_enqueued_tokens_go_in_parts_one_after_another():
    requests = [Request(f"{number}".ljust(4_000_000)) for number in range(3)]  # a million tokens each
    with FakeGemini(lambda call: "fine") as server:
        assert statuses(Client(server.options(batch=True)).ask(requests)) == ["ok"] * 3
    steps = [step for path in server.paths for step in ("batchGenerate", "download") if step in path]
    assert steps == ["batchGenerate", "download"] * 2


@pytest.mark.parametrize(
    "refusal", [Fault(429, "Resource exhausted.", quota=""), Fault(400, "Enqueued token limit reached.")]
)
def test_a_part_that_is_turned_away_is_halved_and_costs_nothing(refusal):
    with FakeGemini(echo, usage=(9, 0, 1_000)) as server:
        server.most_enqueued = 3, refusal
        client = Client(server.options(batch=True, max_cost=0.08, **CENT_A_REPLY))
        assert [answer.value for answer in client.ask(numbered(10))] == list("0123456789")
    assert len(server.calls) == 10 and client.budget.spent == pytest.approx(0.05) and not client.store.jobs()


def test_a_queue_that_stays_full_is_named():
    with FakeGemini(echo) as server:
        server.batch_state, server.batch_error = (
            "BATCH_STATE_FAILED",
            {"message": "Too many enqueued tokens."},
        )
        answers = Client(server.options(batch=True)).ask(numbered(2))
    assert len(server.jobs) == 2 and all("enqueued tokens" in answer.detail for answer in answers)


def test_replies_of_null_fields_are_asked_again_without_the_schema():
    request = Request("?", schema={"type": "object"})
    with FakeGemini(lambda call: {"a": {"b": None}, "c": None if call.schema else 1}) as server:
        [answer] = Client(server.options(batch=True)).ask([request])
    assert answer.ok and '"c": 1' in answer.value and len(server.jobs) == 2


@pytest.mark.parametrize("batch", [True, False])
@pytest.mark.parametrize(
    ("reply", "status", "detail"),
    [
        (Finish("PUP_LIMITED_DISABLED", "true"), "unfinished", "PUP_LIMITED_DISABLED"),
        ({"answer": None}, "empty", "every field is null"),
    ],
)
def test_a_null_reply_or_an_unknown_end_is_retried_named_and_never_final(batch, reply, status, detail):
    with FakeGemini(lambda call: reply) as server:
        client = Client(server.options(batch=batch))
        [answer] = client.ask(numbered(1))
    assert (answer.status, answer.detail, len(server.calls)) == (status, detail, 3)
    assert client.estimate(numbered(1)).to_send == 1


@pytest.mark.parametrize("batch", [True, False])
def test_a_reply_has_the_price_of_the_model_that_served_it(batch):
    with FakeGemini(echo, served="gemini-3.8-flash-001", usage=(0, 0, 1_000)) as server:
        client = Client(server.options(model="gemini-3-flash-preview", batch=batch))
        client.ask(numbered(2))
    assert client.budget.spent == pytest.approx(0.0075 if batch else 0.015)


def test_a_cap_stops_the_run_once_a_model_of_unknown_price_answers():
    with FakeGemini(echo, served="gemini-3.5-flash-lite") as server:
        client = Client(server.options(max_cost=5))
        assert statuses(client.ask(numbered(3))) == ["ok", "not asked", "not asked"]
        assert "gemini-3.5-flash-lite answers" in client.stopped and "unknown cost: 1" in client.account()
        with pytest.raises(PaperlibError, match="--price"):
            Client(server.options(model="gemini-2.5-flash", max_cost=5))

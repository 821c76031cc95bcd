"""What users have paid for stays usable: the files in v1/ were written in format 1, and are never edited."""

import shutil
import sqlite3
from pathlib import Path

import pytest
from helpers.fake_gemini import FakeGemini
from helpers.judged import load

from paperlib.cli.main import main
from paperlib.instruct.client import Store
from paperlib.instruct.lines import EARLIER, read_trials
from paperlib.instruct.request import Tokens

JUDGE = ["judge", "--input_jsonl", "in.jsonl", "--output_jsonl", "out.jsonl", "--store", "replies.sqlite"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("v1"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    sqlite3.connect("replies.sqlite").executescript(Path("replies.sql").read_text(encoding="utf-8"))


@pytest.mark.parametrize("flags", [[], ["--prompt_file", "prompt.txt"]], ids=["our rubric", "a prompt file"])
def test_a_format_1_store_answers_without_a_request(flags):
    """Also fails if a request's key changes, as an edit of the rubric does: users would pay again."""
    with FakeGemini(lambda call: "bought again") as server:
        assert main([*JUDGE, *server.flags(), *flags]) == 0
    assert not server.paths and read_trials("out.jsonl")["verdict"].tolist() == [1, 0]


def test_a_format_1_store_gives_the_same_judged_file_again():
    with FakeGemini(lambda call: "bought again") as server:
        assert main([*JUDGE, *server.flags(), "--model_name", "gemini-2.5-pro"]) == 0
    assert load(Path("out.jsonl")) == load(Path("judged.jsonl"))


def test_judging_into_a_format_1_file_keeps_its_verdicts_and_moves_none():
    shutil.copy("judged.jsonl", "out.jsonl")
    with FakeGemini(lambda call: "bought again") as server:
        assert main([*JUDGE, *server.flags()]) == 0
    assert read_trials("out.jsonl").equals(read_trials("judged.jsonl"))
    assert EARLIER not in load(Path("out.jsonl"))[0]["APS"]


def test_a_format_1_store_keeps_its_tokens_and_its_uncollected_job():
    store = Store(Path("replies.sqlite"))
    empty, reply = store.replies(load(Path("judged.jsonl"))[0]["APS"]["judge"]["request"])
    assert (empty.text, reply.served, reply.tokens) == ("", "made-up-001", Tokens(100, 64, 50))
    assert [(job.name, len(job.questions)) for job in store.jobs()] == [("batches/job0", 1)]


def test_format_1_verdicts_keep_their_judge_and_findings():
    trials = read_trials("judged.jsonl")
    assert trials["verdict"].tolist() == [1, 0] and trials["findings"][1] == {"age": "conflict"}
    assert trials["judge"].str.startswith("made-up-001|prompt:rubric-").all()

"""`judge`, the function on tables, against a loopback server."""

from pathlib import Path

import pandas as pd
import pytest
from helpers.fake_gemini import KEY, FakeGemini
from helpers.judged import clip

from paperlib.errors import PaperlibError
from paperlib.instruct.judge import judge
from paperlib.instruct.request import PLACEHOLDER
from paperlib.instruct.scores import score_verdicts


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with FakeGemini(lambda call: dict.fromkeys(["verdict", "一致性"], "Softly" in call.prompt)) as server:
        yield server


@pytest.fixture
def clips(server):
    paths = [clip(Path(f"{seed}.wav"), seed) for seed in range(2)]
    return pd.DataFrame({"path": paths, "instruction": ["Softly.", "Loudly."]}, index=[7, 7])


def ask(server, clips, **options):
    return judge(clips, api_key=KEY, base_url=server.url, **options)


def test_the_rows_come_back_with_verdicts_and_are_bought_once(server, clips):
    judged = ask(server, clips, store="mine.sqlite")
    assert judged[["verdict", "status", "model"]].values.tolist() == [
        [1, "ok", "fake-model-001"],
        [0, "ok", "fake-model-001"],
    ]
    pd.testing.assert_frame_equal(judged[["path", "instruction"]], clips)
    pd.testing.assert_frame_equal(ask(server, judged, store="mine.sqlite"), judged)
    assert len(server.calls) == 2 and Path("mine.sqlite").is_file()


def test_rows_that_name_their_trials_can_be_scored(server, clips):
    judged = ask(server, clips.assign(id=["a", "b"], task="RP", language="en", system="ours"))
    assert score_verdicts(judged)[["task", "value", "n"]].values.tolist() == [["RP", 50, 2]]


def test_a_prompt_file_takes_the_place_of_our_rubric(server, clips):
    Path("prompt.txt").write_text(f"一致性? {PLACEHOLDER}", encoding="utf-8")
    assert ask(server, clips, prompt_file="prompt.txt")["verdict"].tolist() == [1, 0]
    assert {call.prompt for call in server.calls} == {"一致性? Softly.", "一致性? Loudly."}


def test_an_empty_cell_or_a_missing_file_is_a_named_failure(server, clips, caplog):
    rows = pd.DataFrame({"path": ["0.wav", None, "gone.wav"], "instruction": [None, "Softly.", "Softly."]})
    judged = ask(server, rows)
    assert judged["status"].tolist() == ["no instruction", "missing audio", "missing audio"]
    assert judged["verdict"].isna().all() and not server.calls and "3 of 3" in caplog.text


def test_the_cost_cap_holds_and_says_so(server, clips, caplog):
    assert ask(server, clips, max_cost=0)["status"].tolist() == ["not asked"] * 2
    assert not server.calls and "cost cap" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda clips: clips.drop(columns="instruction"), "no column 'instruction'"),
        (lambda clips: clips[:0], "no clips"),
        (lambda clips: clips.assign(model="my synthesiser"), "overwrite the column 'model'"),
        (lambda clips: clips[:1].assign(instruction="x" * 50_001), "row 7: .* too long"),
    ],
)
def test_an_unusable_table_is_refused_before_anything_is_bought(server, clips, change, message):
    with pytest.raises(PaperlibError, match=message):
        ask(server, change(clips))
    assert not server.calls

"""The list of what figures leave out, against their n."""

import numpy as np
import pandas as pd
import pytest
from helpers.scored import NEUTRAL, messy_scores

from paperlib.protocols.clips import clips_of
from paperlib.protocols.left_out import by_clip, left_out
from paperlib.protocols.metrics import DECLARED
from paperlib.protocols.summary import notices, summarise_clips
from paperlib.settings import Settings

KEY = ["system", "metric", "ruler", "at"]


@pytest.mark.parametrize("pool", [False, True])
def test_a_figures_n_and_what_it_leaves_out_make_the_whole(pool):
    scores = messy_scores(7, speakers=4, alphas=(0, 0.5, 0.75, 1), pool=pool, mishaps=0.06)
    plain = scores.query("system == 'a' and alpha == 1").assign(system="plain", alpha=np.nan)
    scores = pd.concat([scores, plain], ignore_index=True)
    scores = scores.assign(pitch=scores["loudness"].where(scores["mos"] > 3), emo_sad=scores["ra_neural"])
    scores.loc[scores["speaker"] == "0001", ["mos", "transcript"]] = np.nan, ""
    scores.loc[scores["item"] == plain.query("speaker == '0002'")["item"].iloc[0], "text"] = ""
    scores = scores.drop(columns=["secs", "loudness", "ra_neural"])
    clips = clips_of(scores, Settings(degenerate=(-3, 5)))
    left, summary = left_out(clips), summarise_clips(clips, [])
    counts = left.groupby(KEY).size()
    figures = summary[summary["metric"].isin(DECLARED) & (summary["at"] != NEUTRAL)]
    figures = figures.query("metric not in ['validity', 'level_order', 'anchor_span', 'eit_lost_wrong']")
    outputs = clips.rows.query("role == 'output'")
    listed = clips.rows.query("role != @NEUTRAL").groupby(["system", "at"], observed=True).size().to_dict()
    listed |= {(system, ""): own["item"].nunique() for system, own in outputs.groupby("system")}
    for system, metric, ruler, at, n in figures[[*KEY, "n"]].to_numpy():
        place = "" if DECLARED[metric].per == "ladder" and not at.startswith("real") else at
        assert n + counts.get((system, metric, ruler, place), 0) == listed[system, place], (
            system,
            metric,
            ruler,
            at,
        )
    assert {"eit", "reach", "ra_norm", "wer", "pitch", "usable_strict"} <= set(figures["metric"])
    counted = summary.query("at == ''").set_index(["system", "metric", "ruler"])["value"].sort_index()
    for count, ruler, metric, cause in [
        ("outside_sample", "", "mos", "outside the sample"),
        ("no_evidence", "", "specificity", "no evidence"),
        ("incomplete_pitch", "unknown", "pitch", "incomplete"),
    ]:
        rows = left[(left["metric"] == metric) & (left["cause"] == cause) & ~left["at"].str.match("real")]
        assert counted["a", count, ruler] == rows.query("system == 'a'")["item"].nunique()
    causes = "outside the sample,no evidence,never listed,too few settings,degenerate,failed,no text,"
    causes += "undefined,incomplete"
    assert set(left["cause"]) == set(causes.split(","))
    assert set(left.query("cause == 'undefined' and at != '' and metric != 'reach'")["metric"]) == {"pitch"}


def test_each_cause_goes_to_the_right_item():
    rows = [(item, alpha, alpha, 4.0, "hi", "") for item in "abcd" for alpha in (0.5, 0.75, 1)]
    scores = pd.DataFrame(rows, columns=["item", "alpha", "ra_x", "mos", "text", "error"])
    scores.loc[1, ["ra_x", "mos", "error"]] = np.nan, np.nan, "corrupt: not audio"
    scores.loc[scores["item"] == "b", "text"] = "你好"
    scores.loc[scores["item"] == "c", "alpha"] = [2, 3, 4]
    spare = pd.DataFrame({"item": list("vwxyz"), "role": "real_emotional", "system": "", "mos": 4.0})
    others = scores.assign(system="two", item="other " + scores["item"], ra_x=np.nan).query("error == ''")
    shown = by_clip(
        left_out(clips_of(pd.concat([scores.assign(system="one", transcript="hi"), others, spare])))
    )
    found = {(row.item, row.at, row.cause, row.detail): row.figures for row in shown.itertuples()}
    assert found["a", "", "failed", "at 0.75: corrupt: not audio"].startswith("EIT (ra_x), BWS-auto (ra_x)")
    assert found["b", "1", "undefined", "no spaces between words"] == "WER"
    assert found["c", "", "too few settings", ""] == "EIT (ra_x), BWS-auto (ra_x)"
    assert found["z", "real_emotional", "unused", "no system has that item"] == "all"
    assert shown["figures"][shown["item"] == "d"].tolist() == ["MOS kept"]  # only c has the worst setting


def test_ladders_that_a_verdict_excludes_are_named():
    rows = [
        (item, alpha, f"{file}{alpha}.wav")
        for item, file in zip("abcd", "aacd", strict=True)
        for alpha in (0, 1)
    ]
    scores = pd.DataFrame(rows[:-1], columns=["item", "alpha", "path"]).assign(ra_x=lambda own: own["alpha"])
    clips = clips_of(scores.assign(emotion=np.where(scores["item"] == "c", "neutral", "sad")))
    left = left_out(clips).query("metric == 'verdict'")
    causes = {"b": "a copy of another ladder", "c": "labelled neutral", "d": "only one setting"}
    assert dict(left[["item", "cause"]].to_numpy()) == causes
    said = notices(clips, summarise_clips(clips, []))
    assert "A copy of another ladder: 1 item, excluded from the verdict. It is b." in said


def test_whole_scores_leave_nothing_out():
    assert by_clip(left_out(clips_of(pd.DataFrame({"item": "a", "alpha": [0, 1], "mos": 4})))).empty

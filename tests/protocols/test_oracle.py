"""Every row of a summary, with its interval and n, against the plain implementation."""

import numpy as np
import pandas as pd
import pytest
from helpers import plain_statistics as plain
from helpers.scored import Figures, messy_scores

from paperlib.protocols.paired import between_alphas, between_systems

KEY, FIELDS = ["system", "slice", "metric", "ruler", "at"], ["value", "low", "high", "n"]
NEEDS = {"eit": (0.5, 0.75, 1), "bws": (0, 0.5, 1, 1.5)}
OF_MEAN_CURVES = ["evenness", "fall", "words_lost", "mos_kept"]  # test_questions.py has their oracles
OTHER_LADDER = {"eit": (-1, 2, 10), "bws": (-1, 0.1, 10)}


@pytest.mark.parametrize(
    ("tier", "by", "settings"),
    [
        ({"seed": 1}, ["emotion", "level", "speaker"], {}),
        ({"seed": 2, "pool": True, "systems": ["a"]}, ["emotion", "level", "speaker"], {}),
        ({"seed": 3, "speakers": 4, "mishaps": 0.12}, ["emotion"], {"tie": 0.0, "degenerate": (-3, 5)}),
        ({"seed": 4, "speakers": 9, "alphas": (-1, 0.1, 2, 10), "systems": ["a"]}, [], OTHER_LADDER),
    ],
    ids=["parallel anchors", "neutral pool", "few speakers, the study's ties and range", "another ladder"],
)
def test_every_figure(tier, by, settings):
    scores = messy_scores(**tier)
    ours = (
        Figures(scores, by=by, **settings)
        .summary.query("metric not in @OF_MEAN_CURVES")
        .set_index(KEY)[FIELDS]
    )
    theirs = plain.summary(scores.to_dict("records"), by, **settings)
    assert sorted(ours.index) == sorted(theirs)
    expected = pd.DataFrame([theirs[key] for key in ours.index], ours.index, FIELDS)
    wrong = ~np.isclose(ours, expected, atol=1e-6, equal_nan=True).all(axis=1)
    assert not wrong.any(), ours[wrong].join(expected.add_suffix(" expected")).to_string()


def test_the_order_of_the_rows_changes_nothing():
    scores = messy_scores(5, pool=True)
    first, second = (Figures(rows).summary.set_index(KEY).sort_index() for rows in (scores, scores[::-1]))
    pd.testing.assert_frame_equal(first, second, atol=1e-6)


def differences(own, other, speakers):
    return plain.figure([(own[item] - other[item], 1, speakers[item], item) for item in own if item in other])


def listing(outputs, system, metric, at):
    """The items for which a system lists the clips that a metric needs."""
    alphas = {}
    for clip in (clip for clip in outputs if clip["system"] == system):
        alphas.setdefault(clip["item"], set()).add(clip["alpha"])
    if not at:
        return {item for item, own in alphas.items() if len(own) > 1}
    needed = NEEDS.get(metric.removesuffix("_lost_wrong")) or [float(at)]
    return {item for item, own in alphas.items() if own.issuperset(needed)}


def item_values(outputs, system):
    """One system's values, by metric, ruler and place, then by item."""
    own, found = [clip for clip in outputs if clip["system"] == system], {}
    for item in {clip["item"] for clip in own}:
        for column in ("mos", "cer", "secs", "ra_is09"):
            name = ("ra", column) if column == "ra_is09" else (column, "unknown")
            for alpha, value in plain.rungs_of(own, item, column).items():
                found.setdefault((*name, f"{alpha:g}"), {})[item] = value
        clips = [clip for clip in own if clip["item"] == item]
        for metric, at, value in plain.item_figures(clips, "ra_is09", 0.01, NEEDS["eit"], NEEDS["bws"]):
            if item in listing(outputs, system, metric, at):
                found.setdefault((metric, "ra_is09", at), {})[item] = value
    return found


def test_paired_differences():
    scores = messy_scores(6).sort_values("system")
    outputs = scores[scores["role"] == "output"].to_dict("records")
    speakers = {clip["item"]: clip["speaker"] for clip in outputs}
    a, b = item_values(outputs, "a"), item_values(outputs, "b")

    systems = between_systems(scores).set_index(["system", "other", "metric", "ruler", "at"])
    for key in a:
        row = systems.loc[("b", "a", *key)]
        assert row[FIELDS].tolist() == pytest.approx(differences(b[key], a[key], speakers), nan_ok=True), key
        of_a, of_b = (listing(outputs, system, key[0], key[2]) for system in "ab")
        assert (row["lost"], row["other_lost"]) == (len(of_b) - len(b[key]), len(of_a) - len(a[key])), key

    alphas = between_alphas(scores).set_index(["system", "metric", "ruler", "at", "other"])
    for name in [("mos", "unknown"), ("cer", "unknown"), ("ra", "ra_is09"), ("bws", "ra_is09")]:
        expected = differences(a[*name, "1.5"], a[*name, "0"], speakers)
        assert alphas.loc[("a", *name, "1.5", "0"), FIELDS].tolist() == pytest.approx(expected)


def test_a_difference_of_shares_stays_within_one():
    rows = pd.MultiIndex.from_product(
        [["a", "b"], range(3), [0, 1]], names=["system", "item", "alpha"]
    ).to_frame()
    scores = rows.assign(ra_neural=[0, 1] * 3 + [1, 0, 1, 0, 0, 1]).reset_index(drop=True)
    ordered = between_systems(scores).set_index("metric").loc["ordered"]
    assert (ordered["value"], ordered["low"]) == (pytest.approx(-2 / 3), -1)

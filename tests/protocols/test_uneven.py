"""Manifests that omit clips, or simply differ, and the curves drawn through them."""

import numpy as np
import pandas as pd
import pytest
from helpers.scored import EMOTIONAL, GRID, MISSING, NEUTRAL, SILENT, Figures, anchors, ladders
from pytest import approx

from paperlib.formats.scores import clean_scores
from paperlib.protocols.paired import between_systems
from paperlib.report.page import gather
from paperlib.settings import Settings

WIDEST = "0.5<1"
HEARD = {"mos": 4, "text": "hi", "transcript": "hi"}


def knob(system, items, alphas=GRID, **more):
    """A perfect knob. Each item has a level of its own, so a change of items moves a mean."""
    rows = ladders(alphas, **{f"i{item:02}": [item / 10 + alpha for alpha in alphas] for item in items})
    return rows.assign(system=system, **HEARD | more)


def real(items):
    """Anchors at the perfect knob's alphas 0 and 1."""
    ends = {NEUTRAL: 0, EMOTIONAL: 1}
    return pd.concat(knob("", items, [at]).assign(role=role, alpha=np.nan) for role, at in ends.items())


def without(rows, items, alphas):
    return rows[~(rows["item"].isin([f"i{item:02}" for item in items]) & rows["alpha"].isin(alphas))]


def losses(scores, metric="ra", at="1"):
    row = between_systems(scores).query("metric == @metric and at == @at").iloc[0]
    return row["n"], row["lost"], row["other_lost"]


@pytest.mark.parametrize(
    "own",
    [knob("b", range(6)), without(knob("b", range(8)), [6, 7], [1]), without(knob("b", range(7)), [6], [1])],
    ids=["items", "rungs", "both"],
)
def test_what_a_manifest_omits_costs_what_a_missing_file_does(own):
    whole = knob("b", range(8))
    lacking = whole.merge(own[["item", "alpha"]], how="left", indicator=True)["_merge"] == "left_only"
    missing = whole[lacking].assign(ra_is09=np.nan, mos=np.nan, transcript="", error=MISSING)
    rest = knob("a", range(8)), real(range(8))
    figures, listed = Figures(*rest, own), Figures(*rest, own, missing)
    assert figures("eit_lost_wrong", system="b")[WIDEST] == figures("usable_strict", system="b")["1"] == 6 / 8
    assert figures("failed_omitted", system="b")["1"] == 2 and not figures("failed_omitted", system="a")
    assert (
        f"b: Clips omitted from the manifest, which count as lost: {len(missing)} of 56." in figures.notices
    )
    assert "Their items: i06, i07." in figures.notices and "no loss" not in figures.notices
    assert losses(pd.concat([*rest, own])) == losses(pd.concat([*rest, own]), "eit", WIDEST) == (6, 2, 0)
    pd.testing.assert_frame_equal(figures.summary.replace("failed_omitted", "failed_missing"), listed.summary)


def test_systems_in_separate_files_answer_for_their_omissions_too():
    files = {"a": knob("a", range(8)), "b": knob("b", range(6)), "c": knob("c", range(20, 24))}
    results = gather({name: clean_scores(rows) for name, rows in files.items()}, Settings())
    lost = results.summary.query("metric == 'eit_lost_wrong' and slice == 'all' and at == @WIDEST")
    assert lost[["system", "value", "n"]].to_numpy().tolist() == [["b", 6 / 8, 8]]
    assert any(notice.startswith("c and a have different items") for notice in results.notices)


@pytest.mark.parametrize(
    ("tables", "omitted"),
    [
        ([knob("a", range(1, 8)), knob("b", range(7))], {"a": 7, "b": 7}),
        ([knob("a", range(9)), knob("b", [0])], {"b": 56}),
        (
            [
                knob("a", range(4), emotion="sad"),
                *(knob(name, range(4, 8), emotion="angry") for name in "ab"),
            ],
            {"b": 28},
        ),
        ([without(knob("a", range(10)), range(8), [1.5])], {"a": 8}),
        ([without(knob("a", [item]), [item], [alpha]) for item, alpha in enumerate(GRID)], {"a": 7}),
        ([knob("a", range(6)), real(range(8))], {"a": 14}),
        ([knob("a", range(8)), knob("b", range(6), (0, 1))], {"b": 4}),
    ],
    ids=[
        "each omits its own",
        "nearly all",
        "a whole emotion",
        "a rung of most items",
        "another rung of each item",
        "sources with no output",
        "items of a coarser grid",
    ],
)
def test_omissions_are_found(tables, omitted):
    counts = Figures(*tables).summary.query("metric == 'failed_omitted'").groupby("system")["value"].sum()
    assert counts.to_dict() == omitted


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ([knob("b", range(8, 12))], "different items, which is no loss: 4 and 8, with 0 in common"),
        ([knob("b", range(4, 12))], "8 and 8, with 4 in common"),
        ([knob("b", range(8)), knob("b", range(8, 12), language="zh")], "12 and 8, with 8 in common"),
        ([knob("b", range(8), (0, 0.5, 1))], "different alphas, which is no loss: (0, 0.5, 1) and (0, 0.25,"),
        (
            [knob("b", range(5), (0.5, 0.75, 1)), knob("b", range(5, 8), (1, 2, 3))],
            "b: Items have different alphas, which is no loss: 5 at (0.5, 0.75, 1), 3 at (1, 2, 3).",
        ),
        ([knob("b", range(8, 12)), real(range(14))], "no system's clips, and enter no figure: i12, i13."),
        ([knob("b", range(8), mos=np.nan, transcript="")], "b: MOS is left out"),
    ],
    ids=[
        "other items",
        "half shared",
        "another language",
        "coarser",
        "two grids",
        "spare sources",
        "a control",
    ],
)
def test_a_difference_of_design_is_said_and_is_no_loss(tables, words):
    scores = pd.concat([knob("a", range(8), language="en"), *tables]).fillna({"language": "en"})
    figures, paired = Figures(scores), between_systems(scores)
    assert words in figures.notices and "omitted" not in figures.notices
    assert not figures.summary["metric"].isin(["failed_omitted", "eit_lost_wrong"]).any()
    assert not paired[["lost", "other_lost"]].any(axis=None)


def test_an_omitted_item_outside_the_sample_is_not_lost_to_mos():
    inside, outside = knob("a", range(4)), knob("a", range(4, 8), mos=np.nan, transcript="")
    scores = pd.concat(
        [inside, outside, pd.concat([inside, outside]).assign(system="b").query("item < 'i07'")]
    )
    assert (losses(scores, "mos"), losses(scores, "ra")) == ((4, 0, 0), (7, 1, 0))


@pytest.mark.parametrize(
    "scores",
    [
        pd.concat([without(knob("a", range(8)), [5, 6, 7], [1.5]), real(range(8))]),
        pd.concat([without(without(knob("a", range(8)), [5], [0]), [6, 7], [1]), real(range(8))]),
        pd.concat([knob("a", range(8)), real(range(5))]),
        pd.concat([knob("a", range(8)), real(range(8)).query("item < 'i05' or role == @EMOTIONAL")]),
    ],
    ids=["a rung", "several rungs", "both anchors", "one anchor"],
)
def test_a_curve_is_over_the_items_that_have_all_of_it(scores):
    figures = Figures(scores.assign(mos=scores["ra_is09"], secs=scores["ra_is09"] / 10))
    perfect = {f"{alpha:g}": alpha for alpha in GRID} | {NEUTRAL: 0, EMOTIONAL: 1}
    assert figures("ra_norm") == approx(perfect)
    assert figures("ra") == figures("mos") == approx({at: 0.2 + value for at, value in perfect.items()})
    assert all(set(figures(metric, "n").values()) == {5} for metric in ("ra_norm", "mos", "cer", "secs"))
    assert figures("incomplete_ra") == {"": 3} and "every alpha and anchor: 5 of 8 for MOS" in figures.notices
    assert figures("usable_strict", "n")["1.5"] == 8


@pytest.mark.parametrize(
    ("tables", "sizes", "apart"),
    [
        ([knob("a", range(4), (0, 0.5)), knob("a", range(4, 12), (0, 2))], [12, 4, 8], ["0.5", "2"]),
        ([knob("a", range(22), (0, 0.5)), knob("a", range(22, 24), (0, 0.5, 2))], [24, 24, 2], ["2"]),
    ],
    ids=["two grids", "a rare alpha"],
)
def test_an_alpha_that_cannot_be_matched_is_normalised_by_its_own_anchors(tables, sizes, apart):
    figures = Figures(*tables, real(range(sizes[0])))
    assert [figures("ra", "n")[at] for at in ("0", "0.5", "2")] == sizes
    assert figures("ra_norm") == approx({"0": 0, "0.5": 0.5, "2": 2, NEUTRAL: 0, EMOTIONAL: 1})
    assert (
        list(figures("apart_ra")) == apart
        and f"Means at {', '.join(apart)} are over other" in figures.notices
    )


def test_a_pool_stands_for_the_items_that_remain():
    outputs = pd.concat(
        [knob("a", [0, 1], (0, 1), emotion="angry"), knob("a", [2, 3], (0, 1), emotion="sad")]
    )
    pool = [
        anchors(NEUTRAL, x=at, y=at).assign(emotion=name) for name, at in {"angry": 0, "sad": 0.6}.items()
    ]
    sources = anchors(EMOTIONAL, i00=2, i01=2.1, i02=2.2, i03=9)
    figures = Figures(without(outputs, [3], [1]), sources, *pool)
    assert (figures("ra")[NEUTRAL], figures("anchor_span")[""]) == approx((0.2, 1.9))
    assert figures("ra_norm")["1"] == approx((1.1 - 0.2) / 1.9)


def test_omitting_a_rung_does_not_rid_an_item_of_its_silent_clip():
    scores = without(knob("a", range(4), (0, 1)), [3], [0])
    scores.loc[scores["item"] == "i03", ["ra_is09", "mos", "transcript", "error"]] = (
        np.nan,
        np.nan,
        "",
        SILENT,
    )
    figures = Figures(scores, real(range(4)))
    assert (figures("cer")["1"], figures("cer", "n")["1"], figures("usable_strict")["0"]) == (1 / 4, 4, 3 / 4)

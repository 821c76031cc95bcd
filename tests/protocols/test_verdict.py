"""The verdict, on made-up scores."""

import numpy as np
import pandas as pd
import pytest

from paperlib.protocols.verdict import MARGIN, MIN_REACH, knob_verdicts
from paperlib.settings import Settings

UP = np.linspace(0, 1, 7)
PASSES = ("works", "rises")


def knob(curve, items=12, noise=0.02, *, emotion="sad", alphas=None, speakers=0, seed=0, **evidence):
    """Ladders whose ranker follows `curve`, one for all or a row each. So does their own evidence."""
    random, rungs = np.random.default_rng(seed), np.shape(curve)[-1]
    item = np.arange(items).repeat(rungs)
    rows = {"item": [f"{emotion}{each}" for each in item], "emotion": emotion}
    rows["alpha"] = np.tile(np.linspace(0, 1.5, rungs) if alphas is None else alphas, items)
    rows["speaker"] = [f"s{each % speakers}" for each in item] if speakers else ""
    for name, values in {"ra_neural": curve, f"emo_{emotion}": curve, **evidence}.items():
        if values is not None:
            rows[name] = np.resize(values, len(item)) + random.normal(0, noise, len(item))
    return pd.DataFrame(rows)


def judged(*tables, emotion="all", **settings):
    verdicts = knob_verdicts(pd.concat(tables, ignore_index=True), Settings(**settings))
    return verdicts.set_index("emotion").loc[emotion]


def share(verdicts, rows, runs):
    """The share of runs with one of these verdicts, where each run is the next part of `rows`."""
    run = pd.Series(rows.index * runs // len(rows)).astype(str)
    found = knob_verdicts(rows.filter(regex="^(?!emo_)").assign(emotion="run" + run))
    return found["verdict"][:-1].isin(verdicts).mean()


SHAPES = {
    "steady": (UP, "works"),
    "saturating": (np.minimum(2.5 * UP, 1), "works"),
    "slow to start": (UP**3, "works"),
    "inverted U": (np.sin(np.pi * UP), "uneven"),
    "early peak": ([0, 0.7, 1, 0.6, 0.2, -0.2, -0.6], "uneven"),
    "late collapse": ([0, 0.3, 0.6, 0.9, 1.2, 1.5, 0.8], "uneven"),
    "switch": (1.0 * (UP > 0.4), "uneven"),
    "switch at the top": (1.0 * (UP == 1), "uneven"),
    "switch at the foot": (1.0 * (UP > 0), "uneven"),
    "backwards": (-UP, "reversed"),
}


@pytest.mark.parametrize(("items", "noise"), [(5, 0), (5, 0.02), (30, 0.1), (400, 0.3)])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gets_its_verdict(shape, items, noise):
    curve, verdict = SHAPES[shape]
    assert judged(knob(curve, items, noise))["verdict"] == verdict


def test_a_slow_decline_on_a_fine_grid_and_switches_at_many_places_are_uneven():
    assert judged(knob(np.sin(2.6 * np.linspace(0, 1, 101))))["verdict"] == "uneven"
    assert judged(knob(1.0 * (np.arange(7) > np.arange(12)[:, None] % 6), noise=0.005))["verdict"] == "uneven"


def test_a_straight_line_on_a_lopsided_grid_is_no_switch():
    alphas = np.array([0, 0.05, 0.1, 0.15, 2])
    assert judged(knob(alphas, alphas=alphas, noise=0.002))["verdict"] == "works"


@pytest.mark.parametrize("curve", [UP, np.minimum(2.5 * UP, 1)])
def test_noise_is_not_unevenness(curve):
    assert share(["rises"], knob(curve, 60 * 20, 0.3), 60) >= 0.95


@pytest.mark.parametrize(("items", "rungs"), [(2, 2), (2, 7), (5, 2), (5, 4), (8, 3), (12, 5), (40, 6)])
def test_a_knob_with_no_effect_seldom_passes(items, rungs):
    assert share(PASSES, knob(np.zeros(rungs), 200 * items, 0.3), 200) <= 0.05


@pytest.mark.parametrize(("speakers", "copies"), [(6, False), (20, False), (3, True), (6, True)])
def test_nor_if_ladders_share_their_luck(speakers, copies):
    slopes = np.random.default_rng(speakers).normal(size=(200, speakers, 1))
    curves = np.tile(slopes * [0, 0.5, 1], (1, 5, 1))
    shared = {"noise": 0} if copies else {"speakers": speakers}
    assert share(PASSES, knob(curves, 200 * 5 * speakers, **shared), 200) <= 0.05


@pytest.mark.parametrize("items", [2, 6])
def test_nor_for_all_emotions_together(items):
    parts = (knob(np.zeros(4), 40 * items, 0.3, emotion=name, seed=n) for n, name in enumerate("abc"))
    rows = pd.concat(parts).filter(regex="^(?!emo_)")
    verdicts = knob_verdicts(rows.assign(system=(rows.index // (4 * items)).astype(str)))
    assert len(verdicts) == 40 * 4
    assert verdicts["verdict"].isin(PASSES).groupby(verdicts["emotion"]).mean().max() <= 0.05


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("speakers", [0, 2, 5])
@pytest.mark.parametrize("rungs", [2, 3, 7, 11])
def test_five_perfect_ladders_pass_and_four_are_too_few(rungs, speakers, noise):
    five, four = (judged(knob(np.linspace(0, 1, rungs), n, noise, speakers=speakers)) for n in (5, 4))
    assert (five["verdict"], four["verdict"]) == ("works", "too few")
    assert "n = 5 ladders" in five["reason"] and "Score five items or more" in four["reason"]


@pytest.mark.parametrize(
    ("rungs", "sizes", "verdict"), [(7, (2, 2, 1), "works"), (3, (3, 2), "works"), (3, (4, 1), "too few")]
)
def test_five_perfect_ladders_split_over_emotions(rungs, sizes, verdict):
    parts = [
        knob(np.linspace(0, 1, rungs), size, emotion=name, seed=len(name))
        for name, size in zip(["angry", "sad", "fear"], sizes, strict=False)
    ]
    assert judged(*parts)["verdict"] == verdict


def test_a_few_ladders_with_a_fault_do_not_pass_on_the_others_credit():
    angry = knob(UP, emotion="angry", seed=1)
    assert judged(angry, knob(UP, 2, emo_angry=2 * UP))["verdict"] == "too few"
    assert judged(angry, knob(UP * [[1], [-1]], 2))["verdict"] == "too few"


def test_one_emotion_running_backwards_shows_for_all():
    whole = judged(knob(UP, 50, emotion="angry"), knob(UP, 50, emotion="happy", seed=1), knob(-UP, 6))
    assert whole["verdict"] == "reversed"
    assert whole["reason"].startswith(
        "For sad, the knob runs backwards. For angry and happy, the knob works."
    )


def test_the_wrong_emotion_must_lead_by_the_margin_and_beyond_noise():
    wrong = judged(knob(UP, emo_angry=(1.1 + MARGIN) * UP, emo_fear=UP))
    assert wrong["verdict"] == "wrong emotion" and "That for angry rises more" in wrong["reason"]
    assert judged(knob(UP, 400, emo_angry=(1 + MARGIN / 2) * UP))["verdict"] == "rises"
    assert judged(knob(UP, 400, emo_angry=(1 - MARGIN / 2) * UP))["verdict"] == "works"
    unsure = judged(knob(UP, 6, emo_angry=UP * (1.1 + MARGIN + np.array([[-2], [2]]))))
    assert unsure["verdict"] == "rises" and "though not clearly" in unsure["reason"]
    assert judged(knob(UP, emo_sad=-UP, emo_angry=0))["verdict"] == "weak"


def test_reach_parts_weak_from_works_and_no_evidence_is_only_a_rise():
    below, above = (judged(knob(UP, emo_sad=(MIN_REACH + step) * UP))["verdict"] for step in (-0.05, 0.05))
    assert (below, above) == ("weak", "works")
    unchecked = judged(knob(UP, emotion="surprise", emo_surprise=None, emo_angry=UP))
    assert unchecked["verdict"] == "rises" and "paperlib train" in unchecked["reason"]
    assert judged(knob(UP).drop(columns="emotion"), emotion="unnamed")["verdict"] == "rises"


@pytest.mark.parametrize(
    ("alphas", "said"),
    [([1, 2, 3, 4, 5], "1 to 5"), ([-2, -1, 0], "-2 to 0"), (["weak", "medium", "strong"], "weak to strong")],
)
def test_the_whole_range_on_any_scale(alphas, said):
    curve = np.linspace(0, 1, len(alphas))
    whole = judged(knob(curve, alphas=alphas).sample(frac=1, random_state=0))
    assert whole["verdict"] == "works" and f"From alpha {said}, 100% of pairs" in whole["reason"]
    assert judged(knob([*curve[:-1], 0.1], alphas=alphas))["verdict"] == "uneven"


def test_items_with_different_grids():
    other = knob([0, 0.5, 1], alphas=[0.1, 1.1, 2], seed=1).assign(item=lambda rows: "b" + rows["item"])
    assert judged(knob(UP), other)["verdict"] == "works"
    assert judged(knob(UP), other.replace({"alpha": {1.1: 3}}))["verdict"] == "uneven"
    jittered = knob(UP).assign(alpha=lambda rows: rows["alpha"] + rows.index / 1000)
    assert judged(jittered)["verdict"] == "works"


def test_a_shared_neutral_clip_is_one_piece_of_luck():
    def real(curve):
        rows = knob(curve, 20, 0.1, speakers=1)
        rows["path"] = np.where(rows["alpha"] == 0, "neutral", rows.index.astype(str)) + ".wav"
        rows.loc[rows["alpha"] == 0, ["ra_neural", "emo_sad"]] = curve[0]
        return judged(rows)["verdict"]

    assert (real([0, 0.5, 1]), real([-1, 0, 0])) == ("works", "flat")


def test_the_same_files_under_five_names_are_one_ladder():
    whole = judged(knob(UP, 5, 0).assign(path=lambda rows: rows["alpha"].astype(str) + ".wav"))
    assert whole["verdict"] == "too few" and "left out: 4" in whole["reason"]


def test_one_of_two_speakers_going_backwards_does_not_pass():
    rows = knob(UP * [[1], [1], [1], [-0.2]], 40, 0.005, speakers=4).replace({"s1": "s0", "s2": "s0"})
    assert judged(rows)["verdict"] == "flat"


@pytest.mark.parametrize("omit", [False, True])
def test_failing_does_not_pay(omit):
    def without(lost):
        rows = knob(UP, 20)
        lost = lost(rows.index // 7, rows["alpha"])
        rows.loc[lost, ["ra_neural", "emo_sad", "error"]] = np.nan, np.nan, "silent"
        return judged(rows[~lost] if omit else rows)

    tops = without(lambda item, alpha: (item > 4) & (alpha == 1.5))
    assert tops["verdict"] == "weak" and "against it: 15 of 140" in tops["reason"]
    assert without(lambda item, alpha: (item > 4) & (alpha > 0))["verdict"] == "flat"
    one = without(lambda item, alpha: (item == 0) & (alpha == 1.5))
    assert one["verdict"] == "works" and "against it: 1 of 140" in one["reason"]


def test_items_that_only_a_rival_system_has_count_against():
    scores = pd.concat([knob(UP, 20).assign(system="whole"), knob(UP, 6).assign(system="picky")])
    verdicts = knob_verdicts(scores).query("emotion == 'all'")
    assert verdicts["verdict"].tolist() == ["works", "flat"]


def test_one_ranker_decides():
    rows = knob(UP, ra_is09=-UP)
    assert judged(rows)["verdict"] == "works"
    assert judged(rows, ranker="ra_is09")["verdict"] == "reversed"
    assert judged(rows.drop(columns="ra_neural"))["verdict"] == "reversed"
    assert judged(rows.assign(ra_neural=np.nan))["verdict"] == "reversed"
    assert judged(rows.drop(columns=["ra_neural", "ra_is09"]))["verdict"] == "works"
    assert "Settings name ra_mine to decide, but" in judged(rows, ranker="ra_mine")["reason"]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (knob([1]), "at two alphas"),
        (knob(UP, ra_neural=np.nan, emo_sad=None), "at two alphas"),
        (knob(UP, ra_neural=None, emo_sad=None, mos=4), "no rank scores"),
    ],
)
def test_scores_with_nothing_to_judge(rows, said):
    whole = judged(rows)
    assert whole["verdict"] == "too few" and said in whole["reason"]

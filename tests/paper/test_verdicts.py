"""The paper says of a knob what its verdict says, however good its EIT."""

import json
import re

import pandas as pd
import pytest
from helpers.toy_paper import STRENGTH, made_up, paper_project, run_here, working
from helpers.toy_study import REPOSITORY
from markupsafe import Markup

from paperlib.paper import fakes
from paperlib.settings import load_settings
from paperlib.study.measure import experiment_for
from paperlib.study.store import load_scores, save_scores

NO_PROOF = "For happy, works is no proof of emotion, since a control gets it too (pitch)"
SYSTEMS = {
    "good": lambda item, alpha: working(item, alpha) | {"evidence": alpha * 0.8},
    "faint": lambda item, alpha: (
        working(item, alpha) | {"evidence": alpha * (0.1 if item["emotion"] == "sad" else 0.8)}
    ),
    "pitch": lambda item, alpha: {
        "ra": STRENGTH[item["level"]] + alpha / 4,
        "evidence": alpha * (item["emotion"] == "happy"),
    },
}


@pytest.fixture(scope="module")
def drafts(tmp_path_factory):
    """The parts drafted from made-up scores of six RAVDESS actors."""
    root = tmp_path_factory.mktemp("paper")
    lines = "good = toy_models:convert@1\nfaint = toy_models:convert@1\npitch = builtin"
    settings = paper_project(root, "alphas = 0, 0.5, 0.75, 1, 1.5", lines)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.delenv("PAPERLIB_DATA", raising=False)
        listed = pd.read_csv(path := root / "manifests" / "frozen" / "ravdess.csv", dtype=str)
        listed[listed["speaker"].isin(sorted(set(listed["speaker"]))[:6])].to_csv(path, index=False)
        experiment = experiment_for("ravdess", settings)
        scores = made_up(experiment.items, SYSTEMS, settings.alphas)
        scores.attrs["signatures"] = experiment.signatures
        save_scores("ravdess", scores, settings)
        for notebook in ("t1p_ravdess", "cross_tier", "validity"):
            run_here(notebook, root, {})
    return root / "build" / "parts"


def words(drafts, part):
    blocks = json.loads((drafts / part / "part.json").read_text())["blocks"]
    return Markup(" ".join(block["html"] for block in blocks)).striptags()


def table(drafts, part, name):
    return pd.read_csv(drafts / part / "tables" / f"{name}.csv")


def test_a_tier_sets_each_verdict_beside_eit_and_reach(drafts):
    rows = table(drafts, "ravdess", "ravdess_verdicts").set_index(["System", "Emotion"])
    assert rows.loc["faint", "Verdict"].to_dict() == {
        "angry": "works",
        "happy": "works",
        "sad": "weak",
        "surprise": "rises",
        "all": "mixed",
    }
    sad = rows.loc["faint", "sad"][["ra_neural", "Reach", "Real reach", "n"]].astype(float)
    assert sad.tolist() == pytest.approx([1, 0.15, 1, 48], abs=0.02)
    assert {"ravdess_evidence.png", "ravdess_heard.png"} < {
        file.name for file in (drafts / "ravdess" / "figures").iterdir()
    }


def test_a_tier_claims_no_more_than_the_verdict_and_names_a_control_that_passes(drafts):
    said = words(drafts, "ravdess")
    assert "the verdict on faint is mixed. The knob has too small a range for sad" in said
    assert NO_PROOF in said and "No control" not in said


@pytest.mark.parametrize("part", ["abstract", "conclusions"])
def test_the_findings_name_the_emotion_that_fails(drafts, part):
    good, faint = re.findall(r"The knob of (?:good|faint) (.*?surprise \(on RAVDESS\))", words(drafts, part))
    assert "fails" not in good and re.match(r"works for angry \(reach 1\.\d\d on RAVDESS\), happy", good)
    assert re.search(
        r"It fails for sad \(weak: reach 0\.1\d on RAVDESS\)\. It is unproven for surprise", faint
    )


def test_the_abstract_says_what_passes_and_what_is_not_measured(drafts):
    said = words(drafts, "abstract")
    assert "a control that changes only the pitch gets 1.00" in said and NO_PROOF in said
    assert "pass EIT by the deciding ranker in 3 of 3 cases, and get the verdict works in 1" in said
    assert "Not measured: T0 ESD Chinese, T0 ESD English, T1 CREMA-D and T2 IEMOCAP. No listener" in said


def test_a_cell_has_its_own_n_where_its_lines_is_not_its_own(drafts):
    line = table(drafts, "ravdess", "ravdess_verdicts").set_index(["System", "Emotion"]).loc["good", "all"]
    assert (line["n"], line["Reach n"]) == (192, 144)  # surprise has no evidence


def test_the_other_sections_hold_the_verdicts_and_the_controls(drafts):
    assert table(drafts, "controls", "cross_tier_verdicts")["sad"].tolist()[:2] == ["works", "weak"]
    assert "The control pitch changes only the pitch, by 2 semitones" in words(drafts, "method")
    assert table(drafts, "validity", "validity_fakes")["Verdict"].tolist() == ["works"] * 3 + ["rises"]
    assert "The swapped labels and the effects are not measured." in words(drafts, "validity")


def test_in_the_stored_scores_real_speech_works_and_effects_do_not(monkeypatch, tmp_path):
    monkeypatch.setenv("PAPERLIB_DATA", str(tmp_path))
    settings = load_settings(REPOSITORY / "settings.ini")
    stored = {tier: load_scores(tier, settings) for tier in ("crema_d", "ravdess")}
    _, verdicts = fakes.judged([*fakes.real_scores(stored, settings), fakes.fake_scores(settings)], settings)
    assert verdicts["group"].value_counts().to_dict() == {"real": 7, "swapped": 21, "effect": 96}
    works = verdicts["group"][verdicts["verdict"] == "works"].value_counts()
    # RAVDESS's strong sadness only rises, and with no anchors its happiness passes for anger.
    assert works["real"] >= 6 and works["swapped"] <= 1 and works["effect"] == 0
    assert "rises" not in set(verdicts.query("group == 'effect'")["verdict"])

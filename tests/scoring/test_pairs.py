"""Measurements that need a second recording: the item's source, or a cloned voice's prompt."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.toy_scoring import tone, tone_ladder

from paperlib import audio
from paperlib.formats.ladder import clean_ladder
from paperlib.rulers.base import PairRuler, Ruler
from paperlib.scoring.ladder import score_ladder


class Louder(PairRuler):
    column, signature, version, calls = "louder", "louder|code:1", "1", 0

    def compare(self, clip, source):
        Louder.calls += 1
        return float(clip.wave.max() - source.wave.max())


class Voice(Ruler):
    """An embedding at the angle of the clip's peak."""

    column, signature = "secs", "angle|code:1"

    def measure(self, clip, context):
        return [float(np.cos(clip.wave.max())), float(np.sin(clip.wave.max()))]


class LoudOnly(Ruler):
    column, signature, version = "loud", "loud|code:1", "1"

    def measure(self, clip, context):
        Louder.calls += 1
        return 1.0 if clip.wave.max() > 0.3 else None


def scored(ladder, *rulers):
    Louder.calls = 0
    return score_ladder(ladder, rulers, workers=1)


def test_a_pair_is_cached_by_the_content_of_both_files(tmp_path):
    ladder = tone_ladder(tmp_path, 2)
    first = scored(ladder, Louder()).set_index(["item", "role"]).sort_index()["louder"]
    assert first["0000", "output"].tolist() == pytest.approx([-0.35, -0.225, -0.1], abs=1e-3)
    assert first["0000", "real_emotional"].item() == 0
    one_file_two_sources = first[:, "real_neutral"].tolist()
    assert one_file_two_sources == pytest.approx([-0.55, -0.551], abs=1e-4)
    scored(ladder, Louder())
    assert Louder.calls == 0
    tone(tmp_path / "0.wav", 0.7)
    again = scored(ladder, Louder())
    assert Louder.calls == 5
    assert again["louder"][:3].tolist() == pytest.approx([-0.45, -0.325, -0.2], abs=1e-3)


def test_a_bad_source_costs_only_what_needs_it_and_no_source_is_no_error(tmp_path):
    ladder = tone_ladder(tmp_path, 4)
    ladder.loc[ladder["item"] == "0003", "source"] = ""
    (tmp_path / "0.wav").unlink()
    audio.save(tmp_path / "1.wav", np.zeros(8000, "f4"))
    outputs = scored(ladder, Louder(), Voice()).query("alpha == 1")
    assert outputs["error"].str.partition(":")[0].tolist() == ["source missing", "source silent", "", ""]
    assert (
        outputs["louder"].notna().tolist() == outputs["secs"].notna().tolist() == [False, False, True, False]
    )


def test_no_value_is_cached_and_is_an_error_only_from_a_complete_ruler(tmp_path):
    ladder, partial = tone_ladder(tmp_path, 1), LoudOnly()
    assert scored(ladder, LoudOnly())["error"][0].startswith("failed")
    partial.complete = False
    scores = scored(ladder, partial)
    assert scores["loud"].isna().tolist() == [True, False, False, False, True] and not any(scores["error"])
    scored(ladder, partial)
    assert Louder.calls == 0


def test_secs_is_against_the_prompt_where_a_row_has_one(tmp_path):
    ladder = tone_ladder(tmp_path, 3, alphas=[1])
    ladder["prompt"] = [tone(tmp_path / "voice.wav", 0.1), "", str(tmp_path / "gone.wav")]
    scores = scored(ladder, Voice(), Louder())
    assert np.arccos(scores["secs"][:2]).tolist() == pytest.approx([0.4, 0.1], abs=1e-3)
    assert np.arccos(scores["secs"][3]) == pytest.approx(0.5, abs=1e-3)  # the real recording, likewise
    assert "the prompt" in scores["error"][2] and "gone.wav" in scores["error"][2]
    assert scores["louder"][:3].tolist() == pytest.approx([-0.1] * 3, abs=1e-3)
    assert len(scores) == 9


def test_a_prompt_needs_no_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    row = {
        "path": tone("a.wav", 0.5),
        "item": "a",
        "emotion": "sad",
        "alpha": 1,
        "prompt": tone("p.wav", 0.2),
    }
    scores = scored(clean_ladder(pd.DataFrame([row]), Path()), Voice(), Louder())
    assert scores["secs"].tolist() == pytest.approx([np.cos(0.3)], abs=1e-3) and "louder" not in scores

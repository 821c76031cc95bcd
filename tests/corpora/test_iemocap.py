import shutil

import pytest
from helpers.trees import iemocap_tree

from paperlib.corpora import iemocap
from paperlib.errors import PaperlibError

OFFICIAL = {
    "F000": "neutral",
    "F001": "angry",
    "F002": "happy",
    "M000": "neutral",
    "M001": "happy",
    "M002": "sad",
}


@pytest.fixture
def tree(tmp_path):
    return iemocap_tree(tmp_path, sessions=[2])


@pytest.mark.parametrize(
    ("rule", "labels"), [("official", OFFICIAL), ("merged", OFFICIAL | {"F003": "happy"})]
)
def test_label_rules(tree, rule, labels):
    items = iemocap.items(tree, rule)
    assert dict(zip(items["item"], items["emotion"], strict=True)) == {
        f"{dialog}_{ending}": emotion
        for dialog in ("Ses02F_impro01", "Ses02M_script01_1b")
        for ending, emotion in labels.items()
    }


@pytest.mark.parametrize(
    ("raters", "label"),
    [
        (["Happiness; Excited;", "Neutral;", "Sadness;"], None),  # one rater has one vote for happy
        (["Anger; Sadness;", "Anger; Sadness;", "Neutral;"], None),
        (["Frustration; Anger;", "Frustration; Anger;", "Frustration;"], None),
        (["Other;\t(Anger)", "Anger;", "Fear;\t(Anger)"], None),
        (["Neutral state;", "Neutral state;", "Excited;"], "neutral"),
        ([], None),
    ],
)
def test_the_merged_vote(raters, label):
    lines = [f"C-E{number}:\t{rated}\t()" for number, rated in enumerate(raters)]
    block = "\n".join(["[1.0 - 2.0]\tSes01F_impro01_F000\txxx\t[2.5, 2.5, 2.5]", *lines, "C-M1:\tAnger;\t()"])
    assert iemocap.parse_labels(block, "merged").get("Ses01F_impro01_F000") == label


def test_the_speaker_is_the_last_letter_and_no_item_has_a_parallel_neutral(tree):
    items = iemocap.items(tree).set_index("item")
    wanted = ["speaker", "style", "session", "text"]
    assert items.loc["Ses02F_impro01_M001", wanted].tolist() == [
        "Ses02M",
        "improvised",
        "2",
        "[LAUGHTER] I got in.",
    ]
    assert items.loc["Ses02M_script01_1b_F002", wanted].tolist() == [
        "Ses02F",
        "scripted",
        "2",
        "That is good news.",
    ]
    assert set(items["neutral"]) == {""}


def test_windows_line_ends_change_nothing(tree):
    before = iemocap.items(tree, "merged")
    for file in tree.rglob("*.txt"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert iemocap.items(tree, "merged").equals(before)


def test_a_partial_copy_is_used_and_what_it_lacks_is_said(tree, caplog):
    next(tree.rglob("Ses02F_impro01_F001.wav")).unlink()
    (tree / "Session2" / "dialog" / "transcriptions" / "Ses02F_impro01.txt").unlink()
    (tree / "Session2" / "dialog" / "EmoEvaluation" / "Ses02M_script01_1b.txt").unlink()
    assert len(iemocap.items(tree)) == 5
    for notice in ["missing from this copy: 4", "audio is missing: 1", "no label file lists: 9", "no CER: 5"]:
        assert notice in caplog.text


def test_no_labels_or_an_unknown_rule_is_refused(tree):
    with pytest.raises(PaperlibError, match="official or merged"):
        iemocap.items(tree, "majority")
    shutil.rmtree(tree / "Session2" / "dialog")
    with pytest.raises(PaperlibError, match="audio, but not its labels"):
        iemocap.items(tree)

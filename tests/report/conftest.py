import contextlib
import io
from types import SimpleNamespace

import numpy as np
import pytest
from helpers.scored import HOSTILE, messy_scores

from paperlib import audio
from paperlib.cli.main import main
from paperlib.formats.scores import write_scores


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """One run of `paperlib report` on two systems with awkward names. A clip is a tone of 200 + 100 α Hz."""
    folder = tmp_path_factory.mktemp("report")
    scores = messy_scores(11, systems=HOSTILE, alphas=(0, 0.5, 0.75, 1, 1.5)).sort_values("system")
    hertz = (200 + 100 * scores["alpha"]).fillna(500).astype(int)
    for pitch in hertz.unique():
        audio.save(folder / f"{pitch}.wav", 0.3 * np.sin(2 * np.pi * pitch * np.arange(8000) / audio.RATE))
    scores = scores.assign(
        path=[str(folder / f"{pitch}.wav") for pitch in hertz],
        item="<i>" + scores["item"],
        speaker="@" + scores["speaker"],
        style=scores["emotion"].map({"angry": "$x^{2}$ #~\\", "sad": "[a]--*b*|`"}),
        transcript=scores["transcript"].str.replace("uh", "<img src=x>"),
    )
    write_scores(scores, folder / "scores.csv")
    out = folder / "out"
    with contextlib.chdir(folder), contextlib.redirect_stderr(io.StringIO()) as said:
        status = main(["report", "scores.csv", "-o", "out", "--by", "Style"])
    for tone in folder.glob("*.wav"):  # the page must not need them
        tone.unlink()
    return SimpleNamespace(status=status, said=said.getvalue(), scores=scores, out=out)

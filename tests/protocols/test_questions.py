"""The estimates that are read from a mean curve, against slow and plain versions."""

import numpy as np
import pandas as pd
import pytest

from paperlib.protocols.summary import summarise

ALPHAS = np.array([0, 1, 2, 4, 5, 8, 10])


def figures(**columns):
    """The summary's values by system and metric, from arrays of systems x ladders x settings."""
    shape = next(iter(columns.values())).shape
    system, item, setting = np.indices(shape).reshape(3, -1)
    rows = {"system": system, "item": item, "alpha": ALPHAS[setting], "text": "come here"}
    scores = pd.DataFrame(rows | {name: values.ravel() for name, values in columns.items()})
    return summarise(scores, by=[]).query("at == ''").pivot(index="system", columns="metric", values="value")


def test_evenness_and_fall_of_random_curves():
    random = np.random.default_rng(0)
    ladders = random.normal(0.3, 0.5, (8, 1, 7)).cumsum(axis=2) + random.normal(0, 0.2, (8, 6, 7))
    found, fine = figures(ra_neural=ladders), np.linspace(0, 1, 1001)
    for system, curve in enumerate(ladders.mean(axis=1)):
        along = np.interp(fine, ALPHAS / 10, curve)
        gain, width = along - along[:, None], fine - fine[:, None]
        least = width[(width > 0) & (gain >= 0.8 * gain[width > 0].max())].min()
        drops = [min(top - curve[: at + 1].min(), top - curve[at:].min()) for at, top in enumerate(curve)]
        expected = [least, max(drops) / np.ptp(curve)]
        assert found.loc[str(system), ["evenness", "fall"]].tolist() == pytest.approx(expected, abs=0.003)


def test_speech_is_read_at_the_worst_setting():
    random = np.random.default_rng(1)
    mos, lost = random.uniform(1, 5, (4, 30, 7)), random.random((4, 30, 7)) < np.linspace(0, 0.6, 7)
    found = figures(mos=mos, transcript=np.where(lost, "blub", "come here"))
    means = mos.mean(axis=1)
    assert found["mos_kept"].tolist() == pytest.approx(
        (means.min(1) - 1) / (means.max(1).clip(3) - 1), abs=1e-5
    )
    assert found["words_lost"].tolist() == pytest.approx(lost.mean(axis=1).max(axis=1), abs=1e-5)

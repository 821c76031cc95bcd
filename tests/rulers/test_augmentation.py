"""The copies that the emotion ruler is trained against."""

import numpy as np
import pytest
from helpers.trees import hum

from paperlib.audio import MIN_SECONDS, RATE, load
from paperlib.rulers import augmentation


@pytest.mark.parametrize("name", ["edited", "gloomy", "rerecorded", "compressed"])
def test_the_shortest_clip_gets_a_copy_that_differs_and_is_always_the_same(tmp_path, name):
    change = getattr(augmentation, name)
    shortest = load(hum(tmp_path / "clip.wav", 0.5, seconds=1))[RATE // 4 :][: round(MIN_SECONDS * RATE)]
    for level in np.linspace(0.5, 1, 6, dtype=np.float32):  # each level draws anew
        copy = change(wave := level * shortest)
        assert copy.dtype == np.float32 and np.isfinite(copy).all() and copy.std() > 0
        assert np.array_equal(copy, change(wave)) and not np.array_equal(copy, wave)


@pytest.mark.parametrize("program", [augmentation.overlap_add, augmentation.phase_vocoder])
@pytest.mark.parametrize("stretch", [0.7, 1.4])
def test_a_change_of_tempo_keeps_the_pitch(program, stretch):
    tone = np.sin(2 * np.pi * 220 * np.arange(2 * RATE) / RATE).astype(np.float32)
    changed = program(tone, stretch, 512)
    assert len(changed) / len(tone) == pytest.approx(stretch, abs=0.03)
    assert np.abs(np.fft.rfft(changed, RATE)).argmax() == pytest.approx(220, abs=1)

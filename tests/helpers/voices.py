"""Made-up speech for the converter's tests: three vowels on a falling pitch."""

import numpy as np
from scipy import signal

from paperlib.audio import RATE

VOWELS = ((700, 1200, 2600), (300, 2200, 3000), (450, 850, 2500))


def voice(hertz=220.0, seconds=0.75, peak=0.1, seed=0):
    """Speech of this length, with a tenth of a second of faint noise on each side."""
    time = np.linspace(0, 1, round(seconds * RATE))
    pitch = hertz * 2 ** ((2 - 4 * time + np.sin(6 * np.pi * time)) / 12)
    syllables = []
    for sound, formants in zip(np.array_split(np.cumsum(pitch / RATE) % 1 - 0.5, 3), VOWELS, strict=True):
        rung = sum(signal.lfilter(*signal.iirpeak(each, each / 120, RATE), sound) for each in formants)
        syllables.append(rung * signal.windows.tukey(len(sound), 0.3))
    speech = np.pad(np.concatenate(syllables), RATE // 10)
    noise = np.random.default_rng(seed).normal(0, 3e-4, len(speech))
    return (peak * (speech / np.abs(speech).max() + noise)).astype(np.float32)

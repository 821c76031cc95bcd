"""Tones, and rulers with no model, for testing the engine rather than what it measures."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

from paperlib import audio
from paperlib.errors import PaperlibError
from paperlib.formats.ladder import clean_ladder
from paperlib.rulers.base import Ruler


def tone(path, peak, seconds=0.5, hertz=250):
    audio.save(
        path, (peak * np.sin(2 * np.pi * hertz * np.arange(int(seconds * 16_000)) / 16_000)).astype("f4")
    )
    return str(path)


def tone_ladder(folder, items, alphas=(0.5, 0.75, 1)):
    """Item i at alpha a peaks at a/2 + i/1000, and its source at 0.6 + i/1000. All share a neutral."""
    neutral = tone(folder / "neutral.wav", 0.05)
    rows = [
        {
            "path": tone(folder / f"{i}_{alpha}.wav", alpha / 2 + i / 1000),
            "item": f"{i:04}",
            "emotion": ["angry", "sad"][i % 2],
            "alpha": alpha,
            "text": "Come here.",
            "source": tone(folder / f"{i}.wav", 0.6 + i / 1000),
            "neutral": neutral,
        }
        for i in range(items)
        for alpha in alphas
    ]
    return clean_ladder(pd.DataFrame(rows))


class Peak(Ruler):
    """A clip's peak. Each load and each measurement adds a line to `diary`, from whichever process."""

    column, context = "ra_peak", "emotion"

    def __init__(self, diary, version=1, pause=0.0):
        self.diary, self.version, self.pause = Path(diary), version, pause
        self.diary.touch()

    @property
    def signature(self):
        return f"peak|code:{self.version}"

    def note(self, event):
        with self.diary.open("a") as file:
            file.write(f"{event} {os.getpid()}\n")

    def events(self, kind):
        """The process behind each such event so far."""
        return [int(line.split()[1]) for line in self.diary.read_text().splitlines() if line.startswith(kind)]

    def load(self, device):
        self.note("load")

    def measure(self, clip, context):
        self.note("measure")
        time.sleep(self.pause)
        return float(np.abs(clip.wave).max())


class Unloadable(Peak):
    def load(self, device):
        raise PaperlibError("Peak can't be loaded. Run `make setup`.")


class AtHome(Peak):
    def measure(self, clip, context):
        return super().measure(clip, context) if Path.home() == self.home else 0.0


class Fatal(Peak):
    def measure(self, clip, context):
        os._exit(1)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)

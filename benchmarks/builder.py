"""What the builder's own thresholds do to real utterances, joined into longer clips.

Run `python benchmarks/builder.py [cuts] [voices] [expressiveness]`, with PAPERLIB_DATA set.
Thresholds are chosen on CREMA-D's training speech alone; RAVDESS is only reported.
"""

import sys
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from paperlib import audio
from paperlib.builder.filters import HOP, Filters, OneVoice, cut, levels, phrases
from paperlib.corpora import crema_d, ravdess
from paperlib.files import data_dir
from paperlib.rulers.base import Clip
from paperlib.rulers.ra import Ranker

TRAINING = "CREMA-D, training"
PAUSE = 15  # frames of its own background that an utterance keeps at either end
FALSE_FLAGS = 0.05  # the share of one-voice training clips that may be flagged


def actors() -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """For each actor: the corpus, their items in random order, and another actor's, of either sex."""
    corpora = {
        TRAINING: crema_d.items(data_dir() / "CREMA-D").query("split == 'train'"),
        "RAVDESS": ravdess.items(data_dir() / "RAVDESS"),
    }
    for corpus, items in corpora.items():
        generator = np.random.default_rng(0)
        for actor, own in items.groupby("speaker"):
            other = generator.choice(sorted(set(items.speaker) - {actor}))
            yield corpus, own.sample(frac=1, random_state=generator), items[items.speaker == other]


def joined(files: Sequence[str]) -> Clip:
    """Utterances one after another, with 0.3 s between them."""
    waves = []
    for wave in map(audio.load, files):
        sound = phrases(levels(wave))
        waves.append(wave[max(sound[0].start - PAUSE, 0) * HOP : (sound[-1].end + PAUSE) * HOP])
    return Clip(np.concatenate(waves))


def shares(clips: pd.DataFrame, name: str, found: "pd.Series[bool]") -> str:
    cases = clips.assign(found=found).groupby(["corpus", "case"], sort=False)
    columns = {"seconds": ("seconds", "median"), "median": ("value", "median"), name: ("found", "sum")}
    return str(cases.agg(**columns, n=("found", "size")).round(2).to_string())


def cuts() -> None:
    """How much of each utterance's body, its frames within 10 dB of its peak, lies in one clip."""
    rows = []
    for corpus, own, _ in actors():
        waves = [audio.load(file) for file in own.source]
        clips, start = list(cut(np.concatenate(waves))), 0
        for wave in waves:
            power = audio.frame_power(wave)
            body = start + 200 + 160 * np.flatnonzero(power > power.max() / 10)
            rows.append((corpus, max(np.mean((begin <= body) & (body < end)) for begin, end in clips)))
            start += len(wave)
    kept = pd.DataFrame(rows, columns=["corpus", "share"]).groupby("corpus").share
    print(kept.agg(whole=lambda shares: (shares == 1).sum(), n="size", least="min").round(2))


def voices() -> None:
    ruler, rows = OneVoice(), []
    ruler.load("cpu")
    for corpus, own, other in actors():
        alike, theirs = (each.source[each.emotion == own.emotion.iloc[0]].tolist() for each in (own, other))
        cases = {
            "one voice, one emotion": alike[:4],
            "one voice, mixed emotions": own.source.tolist()[:4],
            "one voice, mixed emotions, long": own.source.tolist()[-10:],
            "second voice in 1 of 4": [*alike[:3], theirs[0]],
            "second voice in 2 of 4": [*alike[:2], *theirs[:2]],
        }
        for case, files in cases.items():
            clip = joined(files)
            rows.append((corpus, case, len(clip.wave) / audio.RATE, ruler.measure(clip, "")))
    clips = pd.DataFrame(rows, columns=["corpus", "case", "seconds", "value"])
    single = clips.value[(clips.corpus == TRAINING) & clips.case.str.startswith("one voice")]
    print(f"{FALSE_FLAGS:.0%} of one-voice training clips fall under {single.quantile(FALSE_FLAGS):.3f}")
    print(shares(clips, "flagged", clips.value < Filters.min_one_voice))


def expressiveness() -> None:
    ruler, rows = Ranker("ra_neural"), []
    ruler.load("cpu")
    for corpus, own, _ in actors():
        cases = {"neutral": own.neutral.unique(), **own.groupby("emotion").source.unique()}
        for case, files in cases.items():
            clip = joined(files[:4])
            rows.append((corpus, case, len(clip.wave) / audio.RATE, ruler.measure(clip, "")))
    clips = pd.DataFrame(rows, columns=["corpus", "case", "seconds", "value"])
    print(shares(clips, "kept", clips.value > Filters.min_expressiveness))


if __name__ == "__main__":
    parts = {"cuts": cuts, "voices": voices, "expressiveness": expressiveness}
    for part in sys.argv[1:] or parts:
        parts[part]()

"""Choose the emotion ruler's design and the verdict's thresholds on the open training set alone.

A ladder here goes from a neutral clip to the same speaker's emotional one, or to that neutral clip under an
effect, and is scored by a model that never heard the speaker (five folds of the 46). Each choice goes by the
rule that it prints. It exits with 1 if the design is not what `paperlib.rulers.emotion` holds.
Needs CREMA-D. Run: python benchmarks/emotion_design.py
"""

import sys
from itertools import permutations

import numpy as np
import pandas as pd

from paperlib.audio import load
from paperlib.corpora.crema_d import EMOTIONS, emotion_items
from paperlib.files import data_dir
from paperlib.rulers.emotion import DESIGN, EmotionDesign, scale_of
from paperlib.rulers.ra import LAYERS, SIZES, extract_features
from paperlib.rulers.speech import Vector
from paperlib.rulers.training import features_of, training_clips
from paperlib.systems.base import EFFECTS

CANDIDATES = [
    EmotionDesign(LAYERS, 0.003, hears_effort=True),
    EmotionDesign(LAYERS, 0.001, hears_effort=True),
    EmotionDesign(LAYERS, 0.003),
    EmotionDesign(LAYERS, 0.001),
    EmotionDesign(LAYERS[:4], 0.001),
]
NAMED = list(EMOTIONS.values())  # the emotions that every tier has
LOUD = {"louder half of sad": 0.5, "loudest tenth of sad": 0.9}
ALPHAS = [1, 2.5]  # 3 semitones, 20% slower and 8 dB of treble apart
SETS = {"8 of 4 speakers": (4, 2), "24 of 8 speakers": (8, 3), "a fold": (9, 11)}
DRAWS = 1000


def open_training_set() -> tuple[Vector, pd.DataFrame]:
    """The features of the emotion ruler's training clips, and their labels."""
    clips = training_clips(emotion_items(data_dir() / "CREMA-D"))
    features, faults = features_of(clips["path"].tolist(), LAYERS, workers=None, plain=True)
    if faults or clips["emotion"].nunique() < 6:
        sys.exit("Some training clips are missing or can't be read. `make data` downloads CREMA-D.")
    rows, _, levels = map(np.array, zip(*(features[path] for path in clips["path"]), strict=True))
    return rows, clips.assign(loudness=levels)


def effect_ladders(features: Vector, clips: pd.DataFrame) -> dict[str, tuple[Vector, Vector, pd.Index]]:
    """By effect: the features before and after it of a neutral clip of each speaker, and which clips."""
    chosen = clips[clips["emotion"] == "neutral"].groupby("speaker").sample(1, random_state=0)
    ladders = {}
    for name, effect in EFFECTS.items():
        rungs = (effect.convert(load(path), "neutral", ALPHAS) for path in chosen["path"])
        before, after = np.stack([[extract_features(wave, LAYERS) for wave in each] for each in rungs], 1)
        ladders[name] = before, after, chosen.index
        if name != "tilt":  # the vocoder's own sound counts too, where a ladder starts at the recording
            ladders[f"{name} and vocoder"] = features[chosen.index], after, chosen.index
    return ladders


def held_out_rises(
    design: EmotionDesign,
    features: Vector,
    clips: pd.DataFrame,
    effects: dict[str, tuple[Vector, Vector, pd.Index]],
) -> tuple[dict[str, pd.DataFrame], float]:
    """For each kind of ladder, each emotion's rise with the speaker as index; and the share heard right."""
    size, emotions = sum(SIZES[block] for block in design.blocks), sorted(set(clips["emotion"]) - {"neutral"})
    odds = np.zeros((len(clips), len(emotions)))
    moved = {name: np.zeros((len(rows), len(emotions))) for name, (_, _, rows) in effects.items()}
    for held, model in design.by_fold(features[:, :size], clips):
        odds[held] = model.log_odds(features[held, :size])
        for name, (before, after, rows) in effects.items():
            moved[name][held[rows]] = (model.log_odds(after[:, :size]) - model.log_odds(before[:, :size]))[
                held[rows]
            ]
    unit = scale_of(odds, clips["emotion"], emotions)[1]
    partner = pd.Index(clips["path"]).get_indexer(
        clips["partner"].mask(clips["partner"] == "", clips["path"])
    )
    real = pd.DataFrame((odds - odds[partner]) / unit, clips["speaker"], emotions)
    rises = {emotion: real[np.asarray(clips["emotion"] == emotion)] for emotion in emotions}
    louder = (clips["loudness"] - clips["loudness"].to_numpy()[partner])[clips["emotion"] == "sad"]
    rises |= {name: rises["sad"][np.asarray(louder > louder.quantile(share))] for name, share in LOUD.items()}
    for name, (_, _, rows) in effects.items():
        rises[name] = pd.DataFrame(moved[name] / unit, clips["speaker"][rows], emotions)
    heard = np.array(["neutral", *emotions])[np.pad(odds, ((0, 0), (1, 0))).argmax(axis=1)]
    return rises, float(np.mean(heard == clips["emotion"]))


def lead(means: pd.DataFrame, label: str) -> pd.Series:
    """By how much another emotion's mean rise exceeds that of `label`."""
    return means.drop(columns=label).max(axis=1) - means[label]


def separation(rises: dict[str, pd.DataFrame]) -> float:
    """The smallest lead of another emotion under a swapped label, less the largest under a true one."""
    means = pd.DataFrame({name: rise.mean() for name, rise in rises.items()}).T
    swapped = min(lead(means, label)[emotion] for emotion, label in permutations(NAMED, 2))
    true = {emotion: emotion for emotion in NAMED} | dict.fromkeys(LOUD, "sad")
    return float(swapped - max(lead(means, label)[name] for name, label in true.items()))


def set_means(rise: pd.DataFrame, speakers: int, each: int) -> pd.DataFrame:
    """The mean rises of many sets, of up to `each` ladders of so many speakers."""
    random, groups = np.random.default_rng(0), [group.to_numpy() for _, group in rise.groupby(level=0)]
    drawn = (random.choice(len(groups), speakers, replace=False) for _ in range(DRAWS))
    means = [np.vstack([random.permutation(groups[k])[:each] for k in ks]).mean(axis=0) for ks in drawn]
    return pd.DataFrame(means, columns=rise.columns)


def error_rates(
    sets: dict[str, pd.DataFrame], effects: list[str], weak: float, margin: float, bound: float
) -> dict[str, float]:
    """For each mistake, its share of the sets in the kind of ladder that suffers it most."""

    def passing(name: str, label: str) -> float:
        return float(((sets[name][label] >= weak) & (lead(sets[name], label) <= bound)).mean())

    true = {emotion: emotion for emotion in NAMED} | {"louder half of sad": "sad"}
    return {
        "real is wrong": max((lead(sets[name], label) > margin).mean() for name, label in true.items()),
        "real is weak": max((sets[name][label] < weak).mean() for name, label in true.items()),
        "real is unconfirmed": max((lead(sets[name], label) > bound).mean() for name, label in true.items()),
        "swap passes": max(passing(emotion, label) for emotion, label in permutations(NAMED, 2)),
        "effect passes": max(passing(name, label) for name in effects for label in sets[name]),
        "fear or disgust passes as sad": max(passing(emotion, "sad") for emotion in ("fear", "disgust")),
    }


def main() -> int:
    features, clips = open_training_set()
    effects = effect_ladders(features, clips)
    results = {design: held_out_rises(design, features, clips, effects) for design in CANDIDATES}
    apart = {design: separation(rises) for design, (rises, _) in results.items()}
    print("The design: of those within 0.03 of the best separation, the one that hears most clips right.")
    for design, (_, right) in results.items():
        print(f"  separation {apart[design]:.3f}, heard right {right:.3f}: {design}")
    near = [design for design in CANDIDATES if apart[design] >= max(apart.values()) - 0.03]
    chosen = max(near, key=lambda design: results[design][1])
    rises = results[chosen][0]
    means = pd.DataFrame({name: rise.mean() for name, rise in rises.items()}).T
    print(f"Chosen: {chosen}\nMean rises:\n{means.round(2).assign(n=list(map(len, rises.values())))}")

    print("The thresholds leave room for another corpus: each is half way between two means, to one decimal.")
    effect, real = means.loc[list(effects)].to_numpy().max(), means.loc[list(LOUD), "sad"].min()
    swapped = min(lead(means, label)[emotion] for emotion, label in permutations(NAMED, 2))
    controls = means.loc[list(EFFECTS)].to_numpy().max()
    weak, margin = round((controls + real) / 2, 1), round(swapped / 2, 1)
    print(f"  weak {weak}: effects reach {controls:.2f} ({effect:.2f} if vocoded), real speech {real:.2f}")
    print(f"  margin {margin}: a tie is 0, and under a swapped label the lead is at least {swapped:.2f}")
    print(
        "Columns: weak, margin, and the lead over which `works` is withheld, the one with the fewest errors."
    )
    for name, size in SETS.items():
        sets = {kind: set_means(rise, *size) for kind, rise in rises.items()}
        tried = [(weak + step, margin, 0.0) for step in (0, -0.1, 0.1)]
        tried += [(weak, margin, bound) for bound in (margin / 2, margin)]
        rates = {
            ", ".join(f"{x:.1f}" for x in each): error_rates(sets, list(effects), *each) for each in tried
        }
        print(f"Sets of {name} (an effect has one ladder a speaker):")
        print(pd.DataFrame(rates).round(3).T.to_string())
    return int(chosen != DESIGN)


if __name__ == "__main__":
    sys.exit(main())

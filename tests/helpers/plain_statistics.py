"""The protocol again, in loops over dicts. It shares no code with paperlib, and is its oracle.

A figure is `(value, low, high, n)`. An observation is `(value, weight, speaker, unit)`.
"""

import math
from collections import Counter
from functools import cache
from itertools import combinations
from statistics import correlation, fmean, linear_regression

import numpy as np
from scipy import stats

NAN = math.nan
NEUTRAL, EMOTIONAL = "real_neutral", "real_emotional"
ANY, RANGES = (
    (-math.inf, math.inf),
    {"cer": (0, math.inf), "wer": (0, math.inf), "secs": (-1, 1), "mos": (1, 5)},
)
LEVELS = {"LO": 0, "MD": 1, "HI": 2}


@cache
def edits(a, b):
    row = range(len(b) + 1)
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (x != y)))
    return row[-1]


@cache
def word_edits(a, b):
    """Runs of words that differ only in their spaces are equal."""
    if not (a and b):
        return len(a + b)
    runs = [
        (i, j) for i in range(1, len(a) + 1) for j in range(1, len(b) + 1) if "".join(a[:i]) == "".join(b[:j])
    ]
    steps = [(1, 0, 1), (0, 1, 1), (1, 1, 1), *((i, j, 0) for i, j in runs[:1])]
    return min(cost + word_edits(a[i:], b[j:]) for i, j, cost in steps)


def letters(text):
    return text.replace(" ", "")


def score(clip, column):
    """A clip's figure, or None."""
    if column == "wer":
        said, heard = tuple(clip["text"].split()), tuple(clip["transcript"].split())
        return None if score(clip, "cer") is None else word_edits(said, heard) / len(said)
    if column == "cer":
        said, heard = letters(clip["text"]), letters(clip["transcript"])
        return None if clip["error"].startswith("missing") else edits(said, heard) / len(said)
    value = clip[column]
    dropped = clip.get("drop") and column.startswith("ra_") and not -3 <= value <= 5
    return None if math.isnan(value) or dropped else value


def rise(lower, higher, tie):
    return 0.5 if round(abs(higher - lower), 12) <= tie else float(higher > lower)


def mean(seen):
    return sum(value * weight for value, weight, *_ in seen) / sum(weight for _, weight, *_ in seen)


def clusters(seen, by_speaker):
    return {each[2 if by_speaker else 3] for each in seen}


def pulls(seen, by_speaker):
    """How far the mean moves when each cluster is really left out, scaled for the jackknife."""
    names, whole = clusters(seen, by_speaker), mean(seen)
    scale, key = math.sqrt((len(names) - 1) / len(names)), 2 if by_speaker else 3
    return Counter(
        {
            name: scale * (mean([each for each in seen if each[key] != name]) - whole)
            for name in names
            if scale
        }
    )


def design(*sets):
    """Whether to cluster by speaker, and t. Over units, the neutral anchor, given last, is not counted."""
    speakers = min(len(clusters(seen, True)) for seen in sets)
    count = speakers if speakers >= 5 else min(len(clusters(seen, False)) for seen in sets[:-1] or sets)
    return speakers >= 5, critical(count)


@cache
def critical(count):
    return stats.t.ppf(0.975, count - 1) if count > 1 else NAN


def with_width(low, high):
    return (low, high) if high - low > 1e-4 else (NAN, NAN)


def figure(seen, limits=ANY, n=None):
    by_speaker, t = design(seen)
    value, units = mean(seen), len(clusters(seen, False))
    half = t * math.hypot(*pulls(seen, by_speaker).values())
    if half < 1e-9:
        half = critical(units) * math.hypot(*pulls(seen, False).values())
    low, high = np.clip(with_width(value - half, value + half), *limits)
    if limits == (0, 1) and value in (0, 1) and units > 1:
        low, high = stats.binomtest(int(value) * units, units).proportion_ci(method="exact")
    return value, low, high, n or units


def gap(seen, floor, by_speaker):
    moves = pulls(seen, by_speaker)
    moves.subtract(pulls(floor, by_speaker))
    return mean(seen) - mean(floor), moves


def span(emotional, neutral):
    by_speaker, t = design(emotional, neutral)
    value, moves = gap(emotional, neutral, by_speaker)
    half = t * math.hypot(*moves.values())
    return value, value - half, value + half, len(clusters(emotional, False))


def normalised(seen, emotional, neutral):
    """Fieller's interval, by a general root finder."""
    _, low, high, _ = span(emotional, neutral)
    n = len(clusters(seen, False))
    if not low * high > 0:
        return NAN, NAN, NAN, n
    by_speaker, t = design(seen, emotional, neutral)
    (a, top), (b, bottom) = gap(seen, neutral, by_speaker), gap(emotional, neutral, by_speaker)
    aa, ab, bb = (sum(x[g] * y[g] for g in x) for x, y in [(top, top), (top, bottom), (bottom, bottom)])
    if not b * b > t * t * bb:
        return a / b, NAN, NAN, n
    ends = np.roots([b * b - t * t * bb, -2 * (a * b - t * t * ab), a * a - t * t * aa]).real
    return a / b, *with_width(min(ends), max(ends)), n


def observed(clips, value_of, items):
    """Clips as observations. A pool's clips share the weight of their emotion's items."""
    kept = [(clip, value) for clip in clips if (value := value_of(clip)) is not None]
    wanted = Counter(facts["emotion"] for facts in items.values())
    pooled = Counter(clip["emotion"] for clip, _ in kept)
    return [
        (
            value,
            1 if clip["item"] in items else wanted[clip["emotion"]] / pooled[clip["emotion"]],
            clip["speaker"],
            clip["path"] if clip["shared"] else clip["item"],
        )
        for clip, value in kept
    ]


def usable(clip, floor, limit):
    if clip["error"]:
        return 0.0 if clip["role"] == "output" or clip["error"].startswith("silent") else None
    return float(clip["mos"] >= floor and score(clip, "cer") <= limit)


def having(clips, items, column):
    """The items that have a score among these clips, of their own or through a pool of their emotion."""
    scored = [clip for clip in clips if score(clip, column) is not None]
    own = {clip["item"] for clip in scored}
    pooled = {clip["emotion"] for clip in scored if clip["item"] not in items and column != "secs"}
    return {item for item, facts in items.items() if item in own or facts["emotion"] in pooled}


def only(clips, wanted, items):
    """The clips of the wanted items, and the pool's of their emotions; and those items."""
    emotions = {items[item]["emotion"] for item in wanted}
    kept = [c for c in clips if (c["item"] in wanted if c["item"] in items else c["emotion"] in emotions)]
    return kept, {item: items[item] for item in wanted}


def curve(places, items, column):
    """Each place's clips and items once they are matched, the items that began, and the complete ones."""
    have = {at: having(clips, items, column) for at, clips in places.items()}
    began = set().union(*(have[at] for at in places if at not in (NEUTRAL, EMOTIONAL)))
    complete = began.intersection(*(each for each in have.values() if each & began))
    matched = {at: only(clips, complete or began, items) for at, clips in places.items()}
    for at in places.keys() - {NEUTRAL, EMOTIONAL}:
        silent = [c for c in places[at] if c["error"].startswith("silent") and c not in matched[at][0]]
        matched[at] = matched[at][0] + silent, matched[at][1] | {c["item"]: c for c in silent}
    return matched, began, complete


def by_curve(places, items, column, name):
    matched, began, complete = curve(places, items, column)
    if complete and began - complete:
        yield (f"incomplete_{name[0]}", name[1], ""), (len(began - complete), NAN, NAN, len(began))
    for at, (clips, own) in matched.items():
        seen = observed(clips, lambda clip: score(clip, column), own)
        if not seen or (column == "secs" and clips[0]["item"] not in items):
            continue
        yield (*name, at), figure(seen, RANGES.get(column, ANY))
        if not complete and began - having(clips, own, column) and clips[0]["item"] in items:
            yield (
                (f"apart_{name[0]}", name[1], at),
                (len(clusters(seen, False)), NAN, NAN, len(clusters(seen, False))),
            )
        if column == "cer":
            lengths = [len(letters(clip["text"])) for clip in clips if score(clip, "cer") is not None]
            weighted = [(v, w * length, *ids) for (v, w, *ids), length in zip(seen, lengths, strict=True)]
            yield ("cer_pooled", "unknown", at), figure(weighted, RANGES["cer"])


def by_clip(places, items, rankers):
    for column in ("mos", "secs", "loudness", "cer", "wer", *rankers):
        yield from by_curve(
            places, items, column, ("ra", column) if column in rankers else (column, "unknown")
        )
    real = [clip["mos"] for clip in places.get(EMOTIONAL, []) if not clip["error"]]
    for at, clips in places.items():
        for name, limit in [("usable_strict", 0.10), ("usable_loose", 0.15)] if real else []:
            if seen := observed(clips, lambda clip, most=limit: usable(clip, fmean(real) - 0.5, most), items):
                yield (name, "unknown+unknown", at), figure(seen, (0, 1))


def by_anchor(places, items, ranker):
    both = having(places[NEUTRAL], items, ranker) & having(places[EMOTIONAL], items, ranker)
    for at, (clips, own) in curve(places, items, ranker)[0].items():
        if at != NEUTRAL and (wanted := both & having(clips, own, ranker)):
            seen, emotional, neutral = (
                observed(kept, lambda clip: score(clip, ranker), facts)
                for kept, facts in (only(places[place], wanted, items) for place in (at, EMOTIONAL, NEUTRAL))
            )
            yield ("ra_norm", ranker, at), normalised(seen, emotional, neutral)
            if at == EMOTIONAL:
                yield ("anchor_span", ranker, ""), span(emotional, neutral)
                yield ("ra_norm", ranker, NEUTRAL), normalised(neutral, emotional, neutral)


def item_figures(clips, ranker, tie, eit, bws):
    """One item's figures from its clips."""
    rungs = rungs_of(clips, clips[0]["item"], ranker)
    failed = [clip["alpha"] for clip in clips if math.isnan(clip[ranker])]
    if pairs := list(combinations(sorted([*rungs, *failed]), 2)):
        shares = (rise(rungs[a], rungs[b], tie) if a in rungs and b in rungs else 0 for a, b in pairs)
        yield "ordered", "", fmean(shares)
    low, top = (end(clip["alpha"] for clip in clips) for end in (min, max))
    if low < top and (low in failed or top in failed):
        yield "ra_rise", "", 0
    elif low < top and low in rungs and top in rungs:
        yield "ra_rise", "", rungs[top] - rungs[low]
    for weak, strong in [(eit[0], eit[1]), (eit[1], eit[2]), (eit[0], eit[2])]:
        whole = all(alpha in rungs for alpha in eit)
        if whole:
            yield "eit", f"{weak:g}<{strong:g}", rise(rungs[weak], rungs[strong], tie)
        yield "eit_lost_wrong", f"{weak:g}<{strong:g}", rise(rungs[weak], rungs[strong], tie) if whole else 0
    if all(alpha in rungs for alpha in bws):
        values = [rungs[alpha] for alpha in bws]
        best, worst = ([a for a in bws if rise(rungs[a], end(values), tie) == 0.5] for end in (max, min))
        for alpha in bws:
            yield "bws", f"{alpha:g}", (alpha in best) / len(best) - (alpha in worst) / len(worst)
    if len(rungs) > 1:
        ranks = [sum(rise(other, own, tie) for other in rungs.values()) for own in rungs.values()]
        places = [sorted(rungs).index(alpha) for alpha in rungs]
        yield "spearman", "", correlation(places, ranks) if len(set(ranks)) > 1 else 0


def rungs_of(outputs, item, column):
    found = {clip["alpha"]: score(clip, column) for clip in outputs if clip["item"] == item}
    return {alpha: value for alpha, value in found.items() if value is not None}


def by_item(outputs, items, ranker, tie, eit, bws):
    seen = {}
    for item, facts in items.items():
        listed = set(eit) <= {clip["alpha"] for clip in outputs if clip["item"] == item}
        for metric, at, value in item_figures(
            [clip for clip in outputs if clip["item"] == item], ranker, tie, eit, bws
        ):
            if listed or metric != "eit_lost_wrong":
                seen.setdefault((metric, at), []).append((value, 1, facts["speaker"], item))
    for (metric, at), values in seen.items():
        if metric != "eit_lost_wrong" or len(values) > len(seen.get(("eit", at), [])):
            limits = {"bws": (-1, 1), "spearman": (-1, 1), "ra_rise": (-math.inf, math.inf)}
            yield (metric, ranker, at), figure(values, limits.get(metric, (0, 1)))


def by_level(places, items, ranker, tie):
    matched = {at: clips for at, (clips, _) in curve(places, items, ranker)[0].items()}
    for at, clips in (matched | {EMOTIONAL: places[EMOTIONAL]}).items():
        ranked = [clip for clip in clips if clip["level"] and score(clip, ranker) is not None]
        seen = [
            (rise(a[ranker], b[ranker], tie), 1, a["speaker"], (a["speaker"], a["emotion"]))
            for a, b in combinations(sorted(ranked, key=lambda clip: LEVELS[clip["level"]]), 2)
            if a["level"] != b["level"] and all(a[key] == b[key] for key in ("speaker", "text", "emotion"))
        ]
        if seen and at != NEUTRAL:
            metric = "validity" if at == EMOTIONAL else "level_order"
            yield (metric, ranker, at), figure(seen, (0, 1), n=len(seen))


def slopes(outputs, items):
    rungs = {item: rungs_of(outputs, item, "loudness") for item in items}
    seen = [
        (linear_regression(list(levels), list(levels.values())).slope, 1, items[item]["speaker"], item)
        for item, levels in rungs.items()
        if len(levels) > 1
    ]
    yield ("loudness_slope", "unknown", ""), figure(seen)


def counts(places, items, rankers):
    def count(clips, hit):
        seen = observed(clips, hit, items)
        return len({unit for value, *_, unit in seen if value}), NAN, NAN, len(clusters(seen, False))

    yield ("items", "", ""), (len(items), NAN, NAN, len(items))
    for at, clips in places.items():
        yield ("failed", "", at), count(clips, lambda clip: bool(clip["error"]))
        for kind in {clip["error"].partition(":")[0] for clip in clips} - {""}:
            yield (f"failed_{kind}", "", at), count(clips, lambda clip, k=kind: clip["error"].startswith(k))
        for ranker in rankers:
            if scored := [clip for clip in clips if not math.isnan(clip[ranker])]:
                yield ("degenerate", ranker, at), count(scored, lambda clip, r=ranker: not -3 <= clip[r] <= 5)


def one_slice(rows, system, column, value, tie, eit, bws):
    outputs = [row for row in rows if row["system"] == system and (not column or row[column] == value)]
    items = {clip["item"]: clip for clip in outputs}
    emotions, with_item = (
        {clip["emotion"] for clip in outputs},
        {r["item"] for r in rows if r["role"] != NEUTRAL},
    )
    places = {}
    for clip in outputs:
        places.setdefault(f"{clip['alpha']:g}", []).append(clip)
    for clip in (row for row in rows if row["role"] != "output"):
        pooled = clip["item"] not in with_item and clip["emotion"] in emotions
        if clip["item"] in items or (pooled and (not column or clip[column] in ("", value))):
            places.setdefault(clip["role"], []).append(clip)
    rankers = [name for name in rows[0] if name.startswith("ra_")]
    yield from by_clip(places, items, rankers)
    yield from slopes(outputs, items)
    yield from counts(places, items, rankers)
    for ranker in rankers:
        yield from by_anchor(places, items, ranker)
        yield from by_item(outputs, items, ranker, tie, eit, bws)
        yield from by_level(places, items, ranker, tie)


def summary(rows, by, degenerate=None, tie=0.01, eit=(0.5, 0.75, 1), bws=(0, 0.5, 1, 1.5)):
    """Every figure, by `(system, slice, metric, ruler, at)`."""
    listed = Counter(row["path"] for row in rows)
    rows = [row | {"shared": listed[row["path"]] > 1, "drop": degenerate} for row in rows]
    slices = {
        (row["system"], column, row.get(column)) for row in rows if row["system"] for column in (None, *by)
    }
    return {
        (system, f"{column}={value}" if column else "all", *key): found
        for system, column, value in slices
        for key, found in one_slice(rows, system, column, value, tie, eit, bws)
    }

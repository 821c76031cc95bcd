"""`make bench`: our scoring engine against the plain loop, on the same seeded real and converted clips.

The plain loop is what seed-tts-eval and VERSA do: load each model once, then put every clip through each
ruler's own library, with default threads. The rankers have no library but ours, so it calls them one by one.
Each side runs cold, in a process of its own, and its time includes starting up and loading the models.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from paperlib import audio
from paperlib.corpora import crema_d, ravdess
from paperlib.files import data_dir
from paperlib.parallel import available_cores
from paperlib.rulers.base import WHISPER_BASE, Clip, Ruler
from paperlib.rulers.emotion import emotion_rulers
from paperlib.rulers.profiles import make_rulers
from paperlib.rulers.ra import SHIPPED, Ranker
from paperlib.rulers.speaker import cosine
from paperlib.rulers.speech import speech_of
from paperlib.scoring.engine import Engine
from paperlib.scoring.workers import choose_device
from paperlib.settings import Settings
from paperlib.systems.reference import Reference
from paperlib.text import cer

Rows = list[dict[str, Any]]
TOLERANCES = {"mos": 0.02, "secs": 0.005, "ra_is09": 0.005, "ra_neural": 0.005, "emo_angry": 0.005}
CER_TOLERANCE = 0.01


def sample_clips(count: int, seed: int, folder: Path) -> Rows:
    """`count` clips from both corpora: test items' real recordings, each followed by one conversion of it."""
    random, converter, rows = np.random.default_rng(seed), Reference(), []
    for corpus, loader in {"CREMA-D": crema_d, "RAVDESS": ravdess}.items():
        items = loader.items(data_dir() / corpus)
        for item in items[items["split"] == "test"].sample(count // 4, random_state=seed).itertuples():
            path, alpha = folder / f"{item.item}.wav", float(random.choice(Settings().alphas))
            audio.save(path, converter.convert(audio.load(item.source), item.emotion, [alpha])[0])
            facts = {"corpus": corpus, "text": item.text, "emotion": item.emotion, "language": "en"}
            rows += [{"path": item.source, **facts}, {"path": str(path), **facts}]
    return rows


def plain_rulers(device: str) -> dict[str, Callable[[audio.Wave, str], Any]]:
    """Each ruler as its own library's documentation shows it."""
    import torch
    from distillmos import ConvTransformerSQAModel
    from resemblyzer import VoiceEncoder, preprocess_wav
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    torch.set_grad_enabled(False)
    mos, voices = ConvTransformerSQAModel().eval().to(device), VoiceEncoder(device)
    processor = WhisperProcessor.from_pretrained(WHISPER_BASE.folder())
    whisper = WhisperForConditionalGeneration.from_pretrained(WHISPER_BASE.folder()).to(device)

    def transcript(wave: audio.Wave, emotion: str) -> str:
        mel = processor(wave, sampling_rate=audio.RATE, return_tensors="pt").input_features.to(device)
        tokens = whisper.generate(mel, language="en", task="transcribe")
        return str(processor.batch_decode(tokens, skip_special_tokens=True)[0]).strip()

    def alone(ruler: Ruler) -> Callable[[audio.Wave, str], Any]:
        ruler.load(device)
        return lambda wave, emotion: ruler.measure(Clip(wave), emotion)

    return {
        "mos": lambda wave, _: mos(torch.tensor(speech_of(wave)[None], device=device)).item(),
        "transcript": transcript,
        "secs": lambda wave, _: voices.embed_utterance(preprocess_wav(wave)).tolist(),
        **{name: alone(Ranker(name)) for name in SHIPPED},
        "emo_angry": alone(emotion_rulers()[0]),  # one pass of the encoder would give the other emotions too
    }


def plain_loop(rows: Rows) -> tuple[Rows, dict[str, float]]:
    rulers, scores = plain_rulers(choose_device()), []
    seconds: dict[str, float] = defaultdict(float)
    for row in rows:
        wave, measured = audio.load(row["path"]), {}
        for column, ruler in rulers.items():
            start = time.perf_counter()
            measured[column] = ruler(wave, row["emotion"])
            seconds[column] += time.perf_counter() - start
        scores.append(measured)
    return scores, seconds


def our_engine(rows: Rows) -> tuple[Rows, dict[str, float]]:
    engine = Engine(make_rulers(Settings()))
    return list(engine.measure(rows)), engine.seconds


SIDES = {"plain": plain_loop, "engine": our_engine}


def tree_bytes(process: psutil.Process) -> int:
    """The memory of a process and its children, with what they share counted once where the system tells."""
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            memory = member.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total


def run_side(side: str, folder: Path) -> dict[str, Any]:
    """One side's scores, seconds by ruler, wall time and peak memory."""
    command = [sys.executable, __file__, "--side", side, "--folder", str(folder)]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        command, env=os.environ | {"PAPERLIB_CACHE": str(folder)}, stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        peak = max(peak, tree_bytes(process))
        with suppress(psutil.TimeoutExpired):
            process.wait(2)
    wall = time.perf_counter() - start
    scores, seconds = json.loads((folder / f"{side}.json").read_text())
    return {"scores": pd.DataFrame(scores), "seconds": seconds, "wall": wall, "peak": peak}


def print_agreement(clips: pd.DataFrame, plain: pd.DataFrame, ours: pd.DataFrame) -> bool:
    """Print how far the two sides' scores differ, and return whether that is within the tolerances."""
    for scores in (plain, ours):
        scores["secs"] = [cosine(scores["secs"][i], scores["secs"][i - i % 2]) for i in scores.index]
        scores["cer"] = [cer(*pair, "en") for pair in zip(clips["text"], scores["transcript"], strict=True)]
    within = []
    for column, tolerance in TOLERANCES.items():
        worst = (plain[column] - ours[column]).abs().max()
        within.append(worst <= tolerance)
        print(f"{column}: largest difference {worst:.6f} (tolerance {tolerance})")
    for corpus, rows in clips.groupby("corpus").groups.items():
        theirs, mine = plain["cer"][rows], ours["cer"][rows]
        within.append(abs(theirs.mean() - mine.mean()) <= CER_TOLERANCE)
        print(
            f"CER on {corpus}: plain {theirs.mean():.4f}, engine {mine.mean():.4f} "
            f"(tolerance {CER_TOLERANCE}); {(theirs != mine).sum()} of {len(rows)} clips differ"
        )
    return all(within)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        result = SIDES[args.side](json.loads((args.folder / "clips.json").read_text()))
        (args.folder / f"{args.side}.json").write_text(json.dumps(result))
        return 0
    WHISPER_BASE.folder()  # a download is nobody's time
    with tempfile.TemporaryDirectory() as name:
        clips = sample_clips(args.clips, args.seed, Path(name))
        (Path(name) / "clips.json").write_text(json.dumps(clips))
        runs = {side: run_side(side, Path(name)) for side in SIDES}
    print(f"\n{len(clips)} clips, {available_cores()} cores, {choose_device()}")
    print("Seconds a clip, by ruler (the engine's are one worker's, and its workers run side by side):")
    print((pd.DataFrame({side: run["seconds"] for side, run in runs.items()}) / len(clips)).round(3))
    for side, run in runs.items():
        print(f"{side}: {run['wall']:.1f} s in all, peak memory {run['peak'] / 1e9:.2f} GB")
    print(f"The engine is {runs['plain']['wall'] / runs['engine']['wall']:.2f} times as fast.")
    return 0 if print_agreement(pd.DataFrame(clips), runs["plain"]["scores"], runs["engine"]["scores"]) else 1


if __name__ == "__main__":
    sys.exit(main())

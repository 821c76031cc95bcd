"""Small requests, and small inputs in InstructTTSEval's official format."""

import json

import numpy as np
import soundfile

from paperlib.instruct.options import Price
from paperlib.instruct.request import Request

TASKS = ("APS", "DSD", "RP")
CENT_A_REPLY = {"price": Price(text=0, output=10, audio=0), "max_tokens": 1_500}


def numbered(count):
    return [Request(str(number)) for number in range(count)]


def echo(call):
    return call.prompt


def statuses(answers):
    return [answer.status for answer in answers]


def clip(path, seed=0, seconds=0.5):
    """Write a clip of noise whose content depends on `seed` alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(seed).uniform(-0.5, 0.5, int(16_000 * seconds)), 16_000)
    return path


def save(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), encoding="utf-8")
    return str(path)


def load(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def verdicts(scores, served="judge-a", prompt="rubric-1", language="en", audio="0a"):
    """A judge's output. `scores` has a word for each task, with a letter an item: T, F, or - for blocked."""
    lines = {}
    for task, word in zip(TASKS, scores.split(), strict=False):
        for number, letter in enumerate(word):
            status = "blocked" if letter == "-" else "ok"
            judge = {"status": status, "model": "asked", "served": served, "prompt": prompt, "audio": audio}
            part = {"instruction": f"style {number}", "gemini_score": {"T": True, "F": False}.get(letter)}
            line = lines.setdefault(number, {"id": f"{language}_{number}", "text": "Words."})
            line[task] = part | ({"judge": judge} if served else {})
    return list(lines.values())

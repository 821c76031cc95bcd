"""How near `paperlib judge` comes to the ideal rate, against a loopback server with a fixed latency.

The whole command is timed, from start-up to its output file, through the real SDK and the store.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from paperlib.instruct.lines import TASKS, read_trials, write_lines
from paperlib.instruct.request import ATTRIBUTES

TARGET = 0.8
RATE = 24_000
REPLY = json.dumps(
    {name: {"heard": "as asked", "finding": "match"} for name in ATTRIBUTES} | {"verdict": True}
)


def write_input(folder: Path, items: int, seconds: float) -> None:
    """A line an item, each with a clip of its own."""
    random = np.random.default_rng(0)
    lines = []
    for number in range(items):
        path = folder / f"{number}.wav"
        soundfile.write(path, random.integers(-9_000, 9_000, int(seconds * RATE), dtype=np.int16), RATE)
        part = {"instruction": f"Speak in style number {number}.", "gen_path": str(path)}
        lines.append({"id": f"en_{number}", "text": "Words.", TASKS[number % 3]: part})
    write_lines(lines, folder / "in.jsonl")


def timed(folder: Path, flags: list[str]) -> float:
    """The seconds that one `paperlib judge` takes."""
    files = ["--input_jsonl", "in.jsonl", "--output_jsonl", "out.jsonl", "--store", "replies.sqlite"]
    command = [str(Path(sys.executable).with_name("paperlib")), "judge", *files, *flags]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=3_000)
    parser.add_argument("--workers", type=int, default=32)
    parser.add_argument("--latency", type=float, default=0.5, help="seconds a request")
    parser.add_argument("--seconds", type=float, default=5, help="a clip's length")
    parser.add_argument("--provider", choices=["gemini", "openai"], default="gemini")
    args = parser.parse_args()

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    server = import_module("fake_gemini").FakeGemini(lambda call: REPLY, latency=args.latency, keep=False)
    with TemporaryDirectory() as name, server:
        folder, flags = Path(name), [*server.flags(args.provider), "--num_workers", str(args.workers)]
        write_input(folder, args.items, args.seconds)
        cold = timed(folder, flags)
        usage, requests = resource.getrusage(resource.RUSAGE_CHILDREN), len(server.paths)
        again = timed(folder, flags)
        verdicts = read_trials(folder / "out.jsonl")["verdict"].count()

    ideal = args.items * args.latency / args.workers
    print(f"{verdicts:,} verdicts from {requests:,} requests, at most {server.most_in_flight} at once")
    print(f"{cold:.1f} s, ideally {ideal:.1f} s: {ideal / cold:.0%} of the ideal rate (target {TARGET:.0%})")
    print(f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB at the peak")
    print(f"A rerun: {again:.1f} s and {len(server.paths) - requests} requests")
    return int(ideal / cold < TARGET or not verdicts == len(server.paths) == args.items)


if __name__ == "__main__":
    sys.exit(main())

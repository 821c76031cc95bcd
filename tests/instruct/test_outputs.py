"""The commands round the judge replace their own files, and no others."""

from pathlib import Path

import pytest
from helpers.judged import TASKS, save, verdicts

from paperlib.cli.main import main
from paperlib.instruct.benchmark import load_probes, probe_lines

COMMANDS = [
    "instruct list set.jsonl",
    "instruct exam set.jsonl --size 4",
    "instruct score a.jsonl b.jsonl",
    "instruct agree a.jsonl b.jsonl",
    "instruct grade a.jsonl",
    "probes list",
    "probes table probed.jsonl",
]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"id": n, "text": "Hi.", "reference_audio": f"{n}.wav"} | dict.fromkeys(TASKS, n) for n in "abcd"]
    save(Path("set.jsonl"), rows)
    for name in "ab":
        lines = verdicts("TFT")
        save(Path(f"{name}.jsonl"), [line | {"APS": line["APS"] | {"expected": True}} for line in lines])
    lines = probe_lines(load_probes())
    save(Path("probed.jsonl"), [line | {"DSD": line["DSD"] | {"gemini_score": True}} for line in lines])


def run(command):
    return main([*command.split(), "-o", "out"])


@pytest.mark.parametrize("command", COMMANDS)
def test_only_a_commands_own_files_are_replaced(command, capsys):
    assert run(command) == run(command) == 0
    written = {path: path.read_bytes() for path in Path("out").glob("[!.]*")}
    assert written
    for path, ours in written.items():
        path.write_bytes(edited := ours + b"\n")
        assert run(command) == 2 and path.read_bytes() == edited and "out/" in capsys.readouterr().err
        path.write_bytes(ours)
        assert run(command) == 0

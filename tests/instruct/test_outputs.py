"""The commands round the judge replace their own files, and no others."""

from pathlib import Path

import pytest
from helpers.judged import TASKS, load, save, verdicts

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


def forget():
    for record in Path("out").glob(".paperlib*"):
        record.unlink()


@pytest.mark.parametrize("command", COMMANDS)
def test_only_a_commands_own_files_are_replaced(command, capsys):
    assert run(command) == run(command) == 0
    written = {path: path.read_bytes() for path in Path("out").glob("[!.]*")}
    assert written
    for path, ours in written.items():
        path.write_bytes(edited := ours + b"\n")
        assert run(command) == 2 and path.read_bytes() == edited
        forget()
        path.write_text("Mine.")
        assert run(command) == 2 and path.read_text() == "Mine." and "out/" in capsys.readouterr().err
        path.write_bytes(ours)
        assert run(command) == 0


def test_a_list_without_a_record_is_replaced_unless_it_holds_more():
    assert run("probes list") == 0
    forget()
    assert run("probes list --language en") == 0
    forget()
    [line, *_] = load(listed := Path("out/probes_judge.jsonl"))
    save(listed, judged := [line | {"DSD": line["DSD"] | {"gemini_score": True}}])
    assert run("probes list") == 2 and load(listed) == judged
    assert len(load(Path("out/probes_synthesise.jsonl"))) == 27

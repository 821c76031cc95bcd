"""Which clips a report embeds, and what it says of its worst ladders."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

from paperlib import audio
from paperlib.cli.main import main
from paperlib.formats.scores import clean_scores, write_scores
from paperlib.protocols.clips import prepare
from paperlib.report.examples import examples, introduction
from paperlib.settings import Settings

COPY = "not embedded: a copy of a real recording"


def voice(seed, seconds=1.0):
    """A buzz whose pitch wanders in its own way."""
    knots = np.random.default_rng(seed).uniform(110, 240, 8)
    pitch = np.interp(np.linspace(0, 7, round(seconds * audio.RATE)), range(8), knots)
    phase = 2 * np.pi * pitch.cumsum() / audio.RATE
    return sum(0.2 / harmonic * np.sin(harmonic * phase) for harmonic in range(1, 9))


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(["source", "neutral", "prompt", "stranger", "made"]):
        audio.save(tmp_path / f"{name}.wav", voice(seed))
    return tmp_path


def scores_of(folder, output):
    """A ladder from `output` to a clip of the system's own."""
    rows = [
        ("a", "output", 0, output, "prompt.wav"),
        ("a", "output", 1, "made.wav", "prompt.wav"),
        ("a", "real_emotional", None, "source.wav", ""),
        ("a", "real_neutral", None, "neutral.wav", ""),
        ("b", "real_neutral", None, "stranger.wav", ""),
    ]
    scores = pd.DataFrame(rows, columns=["item", "role", "alpha", "path", "prompt"])
    return clean_scores(scores.assign(emotion="sad", ra_is09=[0, 1, 1, 0, 0]), folder)


def shown(folder, output, with_audio=True):
    """What each line of that ladder holds, and the introduction."""
    ladders = examples([prepare(scores_of(folder, output), Settings())], with_audio)
    cells = re.findall(r"<(audio) |<small>(.*?)</small>", ladders[0].markup)
    return ["".join(cell) for cell in cells], introduction(ladders, with_audio).markup


@pytest.mark.parametrize("real", ["source", "neutral", "prompt", "stranger"])
def test_a_real_recording_is_not_embedded_under_any_name(folder, real):
    shutil.copy(folder / f"{real}.wav", folder / "renamed.wav")
    wave = audio.load(folder / f"{real}.wav")
    soundfile.write(folder / "other.flac", soxr.resample(wave, audio.RATE, 44_100), 44_100)
    for output in (f"{real}.wav", "renamed.wav", "other.flac"):
        lines, said = shown(folder, output)
        assert lines == ["not embedded", COPY, "audio", "not embedded"]
        assert "outputs alone (clips: 1)" in said


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("lossy.mp3", lambda wave: wave),
        ("lossy.ogg", lambda wave: wave),
        ("quiet.wav", lambda wave: 0.02 - 0.1 * wave),
        ("trimmed.wav", lambda wave: wave[3000:-2000]),
        ("continued.wav", lambda wave: np.r_[np.zeros(999), wave, voice(9, 2)]),
    ],
)
def test_nor_is_a_copy_that_was_compressed_or_cut(folder, name, change):
    soundfile.write(folder / name, change(audio.load(folder / "prompt.wav")), audio.RATE)
    assert shown(folder, name)[0][1] == COPY


@pytest.mark.parametrize("wave", [voice(9), np.zeros(audio.RATE)], ids=["speech", "silence"])
def test_a_systems_own_clip_is_embedded_unless_it_cannot_be_told_from_its_source(folder, wave):
    audio.save(folder / "own.wav", wave)
    assert shown(folder, "own.wav")[0] == ["not embedded", "audio", "audio", "not embedded"]
    (folder / "source.wav").unlink()
    lines, said = shown(folder, "own.wav")
    assert "may be a copy" in lines[1] and "holds no audio" in said


@pytest.mark.parametrize(
    ("flag", "players", "said"),
    [("--real-audio", 4, "holds real recordings"), ("--no-audio", 0, "holds no audio")],
)
def test_a_flag_embeds_everything_or_nothing_and_the_page_says_so(folder, flag, players, said):
    write_scores(scores_of(folder, "source.wav"), folder / "scores.csv")
    assert main(["report", str(folder / "scores.csv"), "-o", str(folder / "out"), flag]) == 0
    page = (folder / "out/report.html").read_text("utf-8")
    assert page.count("data:audio") == players and said in page


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"ra_is09": [2, 1, 0]}, "the intensity does not rise at every step"),
        ({"ra_is09": [0, None, 2], "error": ["", "silent", ""]}, "clips failed or are missing"),
        ({"transcript": "zzz"}, "the words are hard to make out"),
        ({"mos": 1.5}, "it sounds less natural than the rest"),
    ],
)
def test_a_worst_ladder_says_its_fault(change, fault):
    good = pd.DataFrame({"alpha": [0, 1, 2], "ra_is09": [0, 1, 2], "mos": 4, "error": ""})
    good = good.assign(text="hello", transcript="hello")
    rows = [good.assign(item="a"), good.assign(item="b"), good.assign(item="z", **change)]
    worst, typical = examples([prepare(clean_scores(pd.concat(rows, ignore_index=True)), Settings())])
    assert f"What is wrong:</strong> {fault}.</p>" in worst.markup and "wrong" not in typical.markup

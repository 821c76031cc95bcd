"""Small copies of the corpora, in each release's layout and encoding, with a hum for every clip."""

import zlib
from itertools import product
from pathlib import Path

import numpy as np
import soundfile

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 72862\n"


def hum(path, strength=0.0, rate=16_000, seconds=0.5):
    """A voiced sound that is higher and louder with `strength`. Clips with different stems differ."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(zlib.crc32(path.stem.encode()))
    time = np.arange(int(seconds * rate)) / rate
    hertz = random.uniform(110, 130) * (1 + 0.4 * strength) * (1 + 0.05 * np.sin(9 * time))
    phase = 2 * np.pi * np.cumsum(hertz) / rate
    wave = sum(np.sin(k * phase) / k for k in range(1, 9)) * np.hanning(len(time)) ** 0.3
    peak = random.uniform(0.09, 0.11) * (1 + 2 * strength)
    soundfile.write(path, peak * wave / np.abs(wave).max() + random.normal(0, 3e-4, len(time)), rate)
    return path


ESD_FOLDERS = ("Neutral", "Angry", "Happy", "Sad", "Surprise")
ESD_CHINESE_LABELS = ("中立", "生气", "快乐", "伤心", "惊喜")


def esd_text(speaker, sentence, folder="Neutral"):
    """What a speaker says. As in ESD, the wording differs a little between emotions."""
    if int(speaker) <= 10:
        return f"打远一看，第{sentence}个的确很是美丽{'啊！' if folder == 'Angry' else '。'}"
    return f"The {sentence} eggs, I keep{' them!' if folder == 'Angry' else '.'}"


def esd_tree(root, speakers=("0001", "0011"), sentences=(1, 2, 10, 20), old=False, encoding="utf-8"):
    """ESD. Sentences 10 and 20 are test, 1 is evaluation, 2 is train. The `old` release has split folders."""
    root = Path(root)
    for speaker in speakers:
        lines = []
        for index, folder in enumerate(ESD_FOLDERS):
            label = ESD_CHINESE_LABELS[index] if int(speaker) <= 10 else folder
            for sentence in range(1, 351):
                stem = f"{speaker}_{350 * index + sentence:06}"
                gap, end = (" ", " \r\n\r\n") if old and sentence % 20 == 0 else ("\t", "\r\n")
                lines.append(f"{stem}{gap}{esd_text(speaker, sentence, folder)}{gap}{label}{end}")
                if sentence in sentences:
                    theirs = "evaluation" if sentence <= 20 else "test" if sentence <= 50 else "train"
                    hum(root / speaker / folder / (theirs if old else "") / f"{stem}.wav", index > 0)
        (root / speaker / f"{speaker}.txt").write_bytes("".join(lines).encode(encoding))
    return root


# An utterance's ending, the official label, each rater's labels, and its text.
IEMOCAP_UTTERANCES = [
    ("F000", "neu", ["Neutral;", "Neutral;", "Neutral;"], "Excuse me."),
    ("M000", "neu", ["Neutral;", "Neutral; Sadness;", "Frustration;"], "Do you have your forms?"),
    ("F001", "ang", ["Anger;", "Anger; Frustration;", "Disgust;"], "What is the problem? [BREATHING]"),
    ("M001", "exc", ["Excited;", "Excited;", "Happiness;"], "[LAUGHTER] I got in."),
    ("F002", "hap", ["Happiness;", "Happiness;", "Neutral;"], "That is good news."),
    ("M002", "sad", ["Sadness;", "Sadness;", "Sadness;"], "He is gone."),
    ("F003", "xxx", ["Happiness;", "Excited;", "Neutral;"], "Oh, well then."),  # happy only if merged
    ("M003", "fru", ["Frustration;", "Frustration;", "Anger;"], "Not again."),
    ("F004", "xxx", ["Anger;", "Sadness;", "Neutral;"], "I don't know."),
]


def iemocap_tree(root, sessions=(1, 2), dialogs=("F_impro01", "M_script01_1b")):
    """IEMOCAP. Each dialog has 4 emotional clips (5 by the merged rule) and 2 neutral ones."""
    root = Path(root)
    for session, name in product(sessions, dialogs):
        top, dialog = root / f"Session{session}", f"Ses0{session}{name}"
        labels, texts = ["% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]", ""], []
        for start, (ending, official, raters, text) in enumerate(IEMOCAP_UTTERANCES):
            stem = f"{dialog}_{ending}"
            clip = hum(top / "sentences" / "wav" / dialog / f"{stem}.wav", 0.6 * (official != "neu"))
            clip.with_name(f"._{clip.name}").write_bytes(b"\0\5\26\7")
            labels += [f"[{start}.2901 - {start}.9357]\t{stem}\t{official}\t[2.5000, 2.5000, 2.5000]"]
            labels += [f"C-E{number}:\t{rated}\t()" for number, rated in enumerate(raters, 2)]
            labels += ["C-F1:\tAnger;\t(Sadness, Anger)", "A-E3:\tval 3; act 2; dom  2;\t()", ""]
            texts += [f"{stem} [00{start}.2901-00{start}.9357]: {text}", "M: Mmhmm."]
        texts.append(f"{dialog}_MXX0 [010.0000-011.0000]: [GARBAGE]")
        decoy = [f"[0.2901 - 0.9357]\t{dialog}_F000\tang\t[2.5000, 2.5000, 2.5000]"]
        for file, lines in {
            f"EmoEvaluation/{dialog}.txt": labels,
            f"EmoEvaluation/._{dialog}.txt": decoy,
            f"EmoEvaluation/Categorical/{dialog}_e2_cat.txt": decoy,
            f"transcriptions/{dialog}.txt": texts,
        }.items():
            (top / "dialog" / file).parent.mkdir(parents=True, exist_ok=True)
            (top / "dialog" / file).write_text("\n".join(lines) + "\n")
        hum(top / "dialog" / "wav" / f"{dialog}.wav")
    return root


def crema_d_tree(root, actors=(1001, 1002), sentences=("DFA",), suffix=".wav"):
    """CREMA-D: 9 test items an actor, and for an odd actor 3 training pairs of each other sentence."""
    folder = Path(root) / "AudioWAV"
    for actor in actors:
        for emotion, (level, strength) in product(
            ["ANG", "HAP", "SAD"], {"LO": 0.3, "MD": 0.6, "HI": 1}.items()
        ):
            hum(folder / f"{actor}_IEO_{emotion}_{level}{suffix}", strength)
        hum(folder / f"{actor}_IEO_NEU_XX{suffix}")
        for sentence, emotion in product(sentences, ["NEU", "ANG", "HAP", "SAD", "FEA", "DIS"]):
            hum(folder / f"{actor}_{sentence}_{emotion}_XX{suffix}", emotion != "NEU")
    return Path(root)


def ravdess_tree(root, actors=(1, 2), endings=("01-01",), rate=48_000):
    """RAVDESS: 8 items for each actor and ending (sentence and take), among clips that are no items."""
    for actor, ending in product(actors, endings):
        for kind in [
            "01-01",
            *(f"{emotion:02}-{level:02}" for emotion in (2, 3, 4, 5, 8) for level in (1, 2)),
        ]:
            name = f"Actor_{actor:02}/03-01-{kind}-{ending}-{actor:02}.wav"
            hum(Path(root) / name, 0 if kind == "01-01" else int(kind[-1]) / 2, rate)
    return Path(root)


NEMO_EMOTIONS = ("neutral", "anger", "fear", "happiness", "sadness", "surprised")


def nemo_tree(root, speakers=("EB0",), sentences=(1, 2), rate=24_000):
    """nEMO, with the leading spaces that its table has before each speaker."""
    root, lines = Path(root), ["file_id\temotion\traw_text\tnormalized_text\tspeaker_id\tgender\tage"]
    for speaker, emotion, sentence in product(speakers, NEMO_EMOTIONS, sentences):
        name = hum(root / "samples" / f"{speaker}_{emotion}_{sentence}.wav", emotion != "neutral", rate).name
        text = f"„Zdanie” {sentence}, proszę.\tzdanie {sentence} proszę"
        lines.append(f"{name}\t{emotion}\t{text}\t        {speaker}\tfemale\t27")
    (root / "data.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return root

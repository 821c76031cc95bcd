import json
import logging

import pandas as pd
import pytest

from paperlib.errors import PaperlibError
from paperlib.formats import ladder as ladder_module
from paperlib.formats.items import read_items, write_items
from paperlib.formats.ladder import clean_ladder, read_ladder, write_ladder
from paperlib.formats.table import read_rows, read_table, write_table
from paperlib.readings.forms import canonical_language

HEADER = "path,item,emotion,alpha,speaker,text,source\n"
ROWS = "out/a.wav,0011,angry,0.5,NA,你好 café,real/a.wav\nout/b.wav,0011,angry,1,NA,你好 café,real/a.wav\n"
CLEAN = HEADER + ROWS


@pytest.fixture
def read(tmp_path):
    def read(content, name="manifest.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_ladder(tmp_path / name, **options)

    return read


def test_a_clean_manifest(read, tmp_path):
    assert read(CLEAN).iloc[0].to_dict() == {
        "path": f"{tmp_path}/out/a.wav",
        "item": "0011",
        "emotion": "angry",
        "alpha": 0.5,
        "system": "system",
        "speaker": "NA",
        "language": "zh",
        "text": "你好 café",
        "source": f"{tmp_path}/real/a.wav",
        "neutral": "",
        "neutral_text": "你好 café",
        "level": "",
        "role": "output",
    }


SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("0.5", "0,5"),
    "a quoted decimal comma": CLEAN.replace("0.5", '"0,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "header case": HEADER.upper() + ROWS,
    "blank rows": "\n,,,\n" + CLEAN.replace("\n", "\n\n,,,,,,\n"),
    "a title row": 'Paths, items and "alphas; run 2\n\n' + CLEAN,
    "a sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces after commas": CLEAN.replace(",", " , "),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "a repeated header": HEADER + ROWS.replace("\n", "\n" + HEADER, 1),
    "pandas' row numbers": "," + HEADER + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS.splitlines())),
    "Anger": CLEAN.replace("angry", "Anger", 1),
    "Chinese labels": CLEAN.replace("angry", "生气"),
    "Windows paths": CLEAN.replace("/", "\\").replace("out", ".\\out"),
    "full-width digits": CLEAN.replace("0.5", "０.５"),
    "JSON Lines": "\n".join(
        json.dumps(dict(zip(HEADER.strip().title().split(","), row.split(","), strict=True))).replace(
            '"0.5"', "0.5"
        )
        for row in ROWS.splitlines()
    ),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_manifest_as_people_save_it_gives_the_clean_result(read, how):
    pd.testing.assert_frame_equal(read(SAVED[how]), read(CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "manifest.csv: the file is empty"),
        (HEADER, "a header but no rows"),
        (CLEAN.replace("alpha", "strength"), "no column 'alpha'; it has: path, item, emotion, strength"),
        (CLEAN.replace("speaker", "Item"), "two columns are headed 'item'"),
        ("Title\n\n" + CLEAN + ROWS.replace("0.5", "0.50"), "row 6 is a duplicate of row 4"),
        (CLEAN.replace("angry,1", "sad,1"), "row 3: item '0011' has emotion 'sad', but 'angry' in row 2"),
        (
            CLEAN.replace("real/a", "real/z", 1),
            "row 3: item '0011' has source .*a.wav', but .*z.wav' in row 2",
        ),
        (CLEAN.replace("1,NA", "1,S2"), "row 3: item '0011' has speaker 'S2'"),
        (CLEAN.replace("0.5", "0,5"), "row 2 has 8 cells, but the header has 7"),
        (CLEAN.replace("0.5", "50%"), "row 2: alpha is '50%', which is not a number"),
        (CLEAN.replace("0.5", "0_5"), "row 2: alpha is '0_5'"),
        (CLEAN.replace("0.5", "01.May"), "row 2: alpha is '01.May'"),
        (CLEAN.replace("0.5", "inf"), "row 2: alpha is 'inf'"),
        (CLEAN.replace("0.5", ""), "row 2: alpha has no value"),
        (CLEAN.replace("out/b.wav", ""), "row 3: path is empty"),
        (CLEAN.replace("out/b", "C:\\out\\b"), "row 3: path .* is on a Windows drive"),
        (CLEAN.replace("你好", '"你好', 1), "row 2: .* quotation marks"),
        (
            CLEAN.replace("\n", ",\n", 1).replace("a.wav\n", "a.wav,x\n"),
            "row 2: 'x' is in column 8, which has no",
        ),
        (CLEAN.encode("gbk"), "line 2 is not Unicode text; save as UTF-8"),
        (CLEAN + "\0\0\0", "line 4 holds a zero byte"),
        (CLEAN.replace("speaker", "language").replace("NA", "Englsh"), "row 2: the language 'Englsh'"),
        (CLEAN.replace("speaker", "role").replace("NA", "outptu"), "row 2: .* did you mean 'output'"),
        (CLEAN.replace("speaker", "system").replace("1,NA", "1,"), "row 3: system is empty"),
        ('{"path": "a"}\n{"path": ', "row 2 is not usable JSON"),
        ('{"alpha": 1, "Alpha": 2}', "row 1 .*a key is repeated"),
        ('{"path": "\\ud800"}', "row 1 is not usable JSON"),
    ],
)
def test_an_unusable_manifest_is_refused_with_its_row_and_cause(read, content, message):
    with pytest.raises(PaperlibError, match=message):
        read(content)


def test_a_workbook_or_an_absent_file_is_refused(read, tmp_path):
    with pytest.raises(PaperlibError, match="save the sheet as CSV"):
        read(b"PK\3\4", "manifest.xlsx")
    with pytest.raises(PaperlibError, match=r"absent\.csv: can't be read \(No such file"):
        read_ladder(tmp_path / "absent.csv")


def test_doubtful_rows_and_columns_get_a_notice(read, caplog):
    ladder = read(CLEAN.replace("speaker", "speeker").replace(",real/a.wav\n", "\n", 1))
    assert ladder["speeker"].tolist() == ["NA", "NA"]
    assert "'speeker' is not used: is it 'speaker'?" in caplog.text
    assert "fewer cells than the header: 1, first row 2" in caplog.text


def test_size_limits(read, tmp_path, monkeypatch):
    with pytest.raises(PaperlibError, match="limit of 1,000,000 rows"):
        read(HEADER + "x\n" * 1_000_001)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(1_000_000_001)
    with pytest.raises(PaperlibError, match="limit of 1,000 MB"):
        read_ladder(tmp_path / "huge.csv")
    ladder = read(CLEAN)
    assert len(read_rows(tmp_path / "manifest.csv", max_rows=2)) == 2
    monkeypatch.setattr(ladder_module, "MAX_ROWS", 1)
    with pytest.raises(PaperlibError, match="limit of 1 rows"):
        clean_ladder(ladder)


def test_named_levels(read):
    ladder = read(CLEAN.replace("0.5", "Weak").replace(",1,", ",STRONG,"))
    assert ladder[["alpha", "alpha_name"]].to_numpy().tolist() == [[0.5, "weak"], [1, "strong"]]
    named = CLEAN.replace("0.5", "furious").replace(",1,", ",calm,")
    assert read(named, levels=["Calm", "tense", "Furious"])["alpha"].tolist() == [3, 1]
    with pytest.raises(PaperlibError, match=r"row 2: alpha is 'furious'.*`levels`"):
        read(named)


def rows(*cells, columns=("system", "item", "emotion", "alpha")):
    return pd.DataFrame(cells, columns=columns).assign(path=[f"{n}.wav" for n in range(len(cells))])


def test_two_systems_share_an_item_but_not_with_different_sources():
    shared = rows(("A", "s1", "Wistful", 2), ("B", "s1", "wistful", 2))
    assert clean_ladder(shared.assign(speaker=["Ann", "Bo"]))["emotion"].tolist() == ["wistful"] * 2
    with pytest.raises(PaperlibError, match=r"row 2: item 's1' has source .* an item id of its own"):
        clean_ladder(shared.assign(source=["x.wav", "y.wav"]))


def test_a_sentence_spoken_in_several_emotions_is_an_item_for_each(caplog):
    caplog.set_level(logging.INFO)
    spoken = rows(
        *[("A", "s1", emotion, alpha) for emotion in ("sad", "happy") for alpha in (0, 1)],
        ("A", "s2", "sad", 0),
    )
    ladder = clean_ladder(spoken)
    assert ladder["item"].tolist() == ["s1@sad", "s1@sad", "s1@happy", "s1@happy", "s2"]
    assert "s1@sad" in caplog.text
    pd.testing.assert_frame_equal(clean_ladder(ladder), ladder)
    with pytest.raises(PaperlibError, match="row 3: item 's1' has emotion 'happy'"):
        clean_ladder(spoken.assign(source="s.wav"))
    with pytest.raises(PaperlibError, match="row 2: item 's1' has emotion 'happy'"):
        clean_ladder(rows(("A", "s1", "sad", 0), ("A", "s1", "happy", 1)))


def test_a_pool_clip_comes_once_for_each_emotion():
    pool = rows(("A", "s1", "sad", 0), ("", "n1", "sad", None), ("A", "n1", "happy", 1))
    ladder = clean_ladder(pool.assign(role=["", "real_neutral", "Real neutral"]))
    assert ladder["system"].tolist() == ["A", "", ""]
    assert ladder["alpha"].isna().tolist() == [False, True, True]
    with pytest.raises(PaperlibError, match="row 3 is a duplicate of row 2"):
        clean_ladder(ladder.assign(emotion="sad"))


def test_a_frame_from_python_is_cleaned_and_left_unchanged(tmp_path):
    frame = pd.DataFrame(
        {
            "Path": [tmp_path / "a.wav"],
            "item": [7],
            "emotion": "sad",
            "alpha": 1,
            "speaker": 3.0,
            "text": None,
        },
        index=[5],
    )
    before = frame.copy()
    row = clean_ladder(frame).iloc[0]
    assert row[["path", "item", "speaker", "text"]].tolist() == [f"{tmp_path}/a.wav", "7", "3", ""]
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("code", "spellings"),
    [
        ("en", ["", "EN", "English", "en-US", "en_GB", "eng", "英语", "American English"]),
        (
            "zh",
            ["Chinese", "Mandarin", "zh-Hans", "zh_TW", "cn", "zho", "cmn", "中文", "Chinese (Simplified)"],
        ),
        ("de", ["German", "Deutsch", "deu", "ger"]),
        ("ja", ["Japanese", "jp", "日本語"]),
        ("yue", ["Cantonese", "yue"]),
    ],
)
def test_usual_spellings_of_languages(code, spellings):
    assert [canonical_language(spelling) for spelling in spellings] == [code] * len(spellings)


@pytest.mark.parametrize("name", ["copy.csv", "copy.tsv", "copy.jsonl"])
def test_a_ladder_and_its_items_read_back_from_another_folder(read, tmp_path, name):
    ladder, copy = read(CLEAN).assign(style="0,5"), tmp_path / "results" / name
    write_ladder(ladder, copy)
    assert "../out/a.wav" in copy.read_text() and str(tmp_path) not in copy.read_text()
    pd.testing.assert_frame_equal(read_ladder(copy), ladder)
    write_items(ladder.drop(columns=["path", "alpha"]).head(1), copy)
    assert read_items(copy).loc[0, ["item", "source"]].tolist() == ["0011", f"{tmp_path}/real/a.wav"]


def test_paths_are_right_through_a_linked_folder(read, tmp_path):
    (tmp_path / "far" / "away").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "far" / "away")
    write_ladder(read(CLEAN), tmp_path / "link" / "copy.csv")
    assert read_ladder(tmp_path / "link" / "copy.csv").loc[0, "path"] == f"{tmp_path}/out/a.wav"
    assert read_table(tmp_path / "link" / "copy.csv").loc[0, "path"] == "../../out/a.wav"


def test_a_split_is_understood_or_refused(tmp_path):
    (tmp_path / "items.csv").write_text(text := "item,emotion,split\na,sad,TEST\nb,sad,dev\nc,sad,\n")
    assert read_items(tmp_path / "items.csv")["split"].tolist() == ["test", "evaluation", ""]
    (tmp_path / "items.csv").write_text(text + "d,sad,trian\n")
    with pytest.raises(PaperlibError, match="row 5: the split 'trian' is not known; did you mean 'train'"):
        read_items(tmp_path / "items.csv")


def test_an_item_listed_twice_is_refused(tmp_path):
    (tmp_path / "items.csv").write_text("item,emotion\na,sad\na,happy\n")
    with pytest.raises(PaperlibError, match=r"row 3 is a duplicate of row 2 \(item 'a'\)"):
        read_items(tmp_path / "items.csv")


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "@A1", "+a", "-2+3", "'=1", "'tis", "-0.5", "-1e-05", '<b>a_b & 50%</b>, "q"\nline']
    write_table(pd.DataFrame({"=name": cells, "value": -1.5}), tmp_path / "table.csv")
    written = pd.read_csv(tmp_path / "table.csv")
    assert written["'=name"].tolist() == ["'=1+1", "'@A1", "'+a", "'-2+3", "''=1", *cells[5:]]
    assert set(written["value"]) == {-1.5}
    assert read_table(tmp_path / "table.csv")["=name"].tolist() == cells


@pytest.mark.parametrize("delimiter", ["\t", ",", ";", "|", ", "])
@pytest.mark.parametrize(
    "lines",
    [
        ['a~sad~"Go away~x', "b~sad~I mean it~x", 'c~sad~and stay away."~x'],
        ['a~sad~x~"Go away', 'b~sad~x~and stay away."'],
        ['"a~sad~x~y', 'b"~sad~x~y'],
        ['a~"sad~x~y', 'b~sad~x~y"'],
        ['a~sad~"Go', 'b~sad~away"'],
        ['a~sad~"Go', 'b~sad~away"~y'],
        ['a~sad~x~"Go', 'b~sad~away"~'],
    ],
)
def test_a_quotation_over_several_rows_swallows_none(tmp_path, delimiter, lines):
    text = "\n".join(["item~emotion~text~note", "z~sad~Hello~x", *lines])
    (tmp_path / "items.tsv").write_text(text.replace("~", delimiter))
    with pytest.raises(
        PaperlibError, match=f"row 3: a quotation mark opens a cell that runs on for {len(lines)} "
    ):
        read_items(tmp_path / "items.tsv")


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"])
@pytest.mark.parametrize(
    "text", ['He said "go".\nI went.', "Well, yes, no,\nmaybe; so, then, 1,000\n\ntimes"]
)
def test_a_spreadsheets_cell_of_several_lines_is_one_cell(tmp_path, delimiter, text):
    items = pd.DataFrame({"item": ["a", "b"], "emotion": "sad", "text": text})
    items.to_csv(tmp_path / "items.csv", sep=delimiter, index=False, lineterminator="\r\n")
    assert read_items(tmp_path / "items.csv")["text"].tolist() == [text, text]


@pytest.mark.parametrize("name", ["table.csv", "table.tsv"])
def test_our_own_cells_read_back_even_if_they_look_like_rows(tmp_path, name):
    frame = pd.DataFrame({"item": "a", "text": ['x\nb,"y"\nc,z', "x\nb\ty", "plain"], "n": "1"})
    write_table(frame, tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), frame)

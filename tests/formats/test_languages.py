"""What an empty `language` becomes."""

import pandas as pd
import pytest
from helpers.scored import Figures

from paperlib.errors import PaperlibError
from paperlib.formats.items import clean_items
from paperlib.formats.ladder import clean_ladder
from paperlib.formats.scores import clean_scores, read_scores, write_scores
from paperlib.scoring.ladder import with_anchors
from paperlib.text import cer


def ladder(**columns):
    rows = pd.DataFrame(columns)
    return pd.DataFrame({"path": "a.wav", "item": "a", "emotion": "sad", "alpha": rows.index} | columns)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("外面下雨了。", "zh"),
        ("我的 iPhone 沒電了", "zh"),
        ('<prosody rate="very slow">好</prosody> [long loud LAUGHTER]', "zh"),
        ("东京の秋天真的非常美丽", "zh"),
        ("東京大学の学生", "ja"),
        ("ｺｰﾋｰ", "ja"),
        ("오늘 비가 와요", "ko"),
        ("ฝนตก", "th"),
        ("Βρέχει έξω", "el"),
        ("She wrote 雨 on the board", "en"),
        ("The word да means yes", "en"),
        ("Naïve", "en"),
        ("42", "en"),
        ("", "en"),
    ],
)
def test_the_letters_name_the_language(text, language):
    rows = ladder(text=[text], transcript=["x"])
    for clean in (clean_items, clean_ladder, clean_scores):
        assert clean(rows)["language"].tolist() == [language]


def test_a_stated_language_wins(caplog):
    rows = ladder(item=["a", "b", "c"], text=["東京", "Идёт дождь", "下雪"], language=["ja", "Russian", "en"])
    assert clean_ladder(rows)["language"].tolist() == ["ja", "ru", "en"]
    assert "Item 'c' has the language en" in caplog.text


def test_a_row_takes_the_language_of_its_ladder():
    assert set(clean_ladder(ladder(text=["", "下雨了", "OK"]))["language"]) == {"zh"}
    assert set(clean_ladder(ladder(text="東京", language=["", "ja"]))["language"]) == {"ja"}


def test_items_and_systems_keep_their_own_languages():
    rows = ladder(item=["a", "b", "c", "a"], system=[*"xxxy"], text=["下雨了", "Rain", "", "Rain"])
    assert clean_ladder(rows)["language"].tolist() == ["zh", "en", "en", "en"]


def test_anchors_take_the_language_of_their_item():
    made = with_anchors(clean_ladder(ladder(text=["下雨了"], source="s.wav", neutral="n.wav")))
    assert made["language"].tolist() == ["zh"] * 3
    roles = ["", "Real emotional", "real_neutral"]
    assert set(clean_ladder(ladder(text=["下雨了", "", ""], role=roles))["language"]) == {"zh"}
    assert set(clean_ladder(ladder(text="Дождь", language=["uk", "", ""], role=roles))["language"]) == {"uk"}


@pytest.mark.parametrize("text", ["Идёт дождь", "إنها تمطر", "बारिश हो रही है"])
@pytest.mark.parametrize("clean", [clean_items, clean_ladder])
def test_letters_of_many_languages_are_refused_before_transcribing(clean, text):
    with pytest.raises(PaperlibError, match=r"row 2: .* several languages; give its `language`"):
        clean(ladder(item=["a", "b"], text=["Rain", text]))


def test_scores_in_such_letters_still_open_and_say_so(tmp_path, caplog):
    write_scores(ladder(item="дом", text=["3 дома"], transcript=["3 дома"]), tmp_path / "scores.csv")
    assert read_scores(tmp_path / "scores.csv")["language"].tolist() == ["und"]
    assert "Item 'дом' has no language" in caplog.text


def test_chinese_without_a_language_is_counted_as_chinese():
    assert cer("他們有两只猫", "他们有2只猫") == 0
    assert Figures(ladder(text=["他們有两只猫"], transcript=["他们有2只猫"]))("cer") == {"0": 0}

"""Outside English and Chinese, two spellings of one speech are equal, and different speech is not."""

import tomllib

import pytest

from paperlib.files import package_data
from paperlib.text import cer, wer

SAME = """
ar | مَرْحَبًا بِكُمْ | مرحبا بكم
ar | أنا في الإسكندرية الآن | انا في الاسكندرية الان
ar | جمـــيل هٰذا | جميل هذا
ar | عندي ٤ كتب | عندي اربعة كتب
ar | د. أحمد | الدكتور احمد
fa | کِتابِ مَن | کتاب من
fa | علي يك كتاب دارد | علی یک کتاب دارد
fa | می‌روم به خانهٔ او | می روم به خانه او
ur | اُردُو كتاب ۳ | اردو کتاب 3
he | שָׁלוֹם עוֹלָם | שלום עולם
he | הַשֻּׁלְחָן שֶׁל דִּבֵּר בַּבֹּקֶר | השולחן של דיבר בבוקר
he | בְּרֵאשִׁ֖ית בָּרָ֣א | בראשית ברא
he | תִּקְוָה | תקווה
he | ד״ר כהן | דוקטור כהן
ru | Ёлка ещё стоит | Елка еще стоит
ru | Мо́й за́мок | мой замок
ru | Г-н Иванов и проф. Петров | господин Иванов и профессор Петров
ru | 4-й, то есть 3 | 4-й, т.е. три
uk | М’яч доро́гий | мʼяч дорогий
bg | Д-р Петров ѝ каза | доктор Петров и каза
und | Ёлка مَرْحَبًا | елка مرحبا
hi | ज़रूर हूँ डॉ. शर्मा | जरूर हूं डॉक्टर शर्मा
de | Doktor Braun kommt | Dr. Braun kommt
de | Herrn Prof. Dr. Lang, z.B. | Hrn. Professor Doktor Lang zum Beispiel
de | nach İzmir | nach Izmir
fr | Monsieur Dupont et Madame Roux | M. Dupont et Mme Roux
fr | Le docteur Petit a du cœur | Le Dr Petit a du coeur
fr | A l'Ecole, Ca va | à l'école, ça va
fr | L'ELEVE A DEJA REPETE SA LECON A L'ECOLE CET ETE | l'élève a déjà répété sa leçon à l'école cet été
es | El señor García y la doctora Ruiz | El Sr. García y la Dra. Ruiz
es | Angel, ¿COMO ESTA Ud.? | Ángel, cómo está usted
it | Il dottor Rossi e la professoressa Neri | Il dott. Rossi e la prof.ssa Neri
it | E' vero | è vero
pt | A senhora Silva e a doutora Reis | A Sra. Silva e a Dr.ª Reis
nl | Mevrouw Jansen | Mevr. Jansen
pl | Idę z doktorem Nowakiem | Idę z dr. Nowakiem
tr | İyi akşamlar | iyi akşamlar
tr | IŞIK KAPALI | ışık kapalı
tr | Dr. Kâzım | doktor Kazım
az | İKİ QIZ | iki qız
az | Азәрбајҹан дили | Azərbaycan dili
el | ΚΑΛΗΜΕΡΑ ΣΑΣ, ΚΥΡΙΕ | Καλημέρα σας, κύριε
ro | Bucureşti, ţară | București, țară
sr | Dobro jutro | Добро јутро
sr | LJUBAV, džep i Đorđe | љубав, џеп и Ђорђе
sr | др Јовић има 2 сина | doktor Jović ima dva sina
bs | Добар дан | dȍbar dȃn
uz | Ўзбекистон ери, тоғ | O‘zbekiston yeri, tog'
ja | リンゴを食べる | りんごを食べる
yue | 我哋講廣東話 | 我哋讲广东话
"""
DIFFERENT = """
ru | мой дом | мои дом
be | ён | ен
uk | їсти | істи
mk | ќе | ке
ar | سأل | سال
ar | على | علي
fa | آب | اب
he | שָׁלוֹם | שלם
he | סֵפֶר | סופר
yi | פֿאַר | פּאָר
hi | पड़ा | पडा
fr | Il a péché | Il a peche
fr | il me voit | il maître voit
fr | M. Roux | Mme Roux
fr | ÉTÉ | ete
es | Sr. Ruiz | señora Ruiz
es | ANO | año
es | papá | papa
de | Dr. Braun | Professor Braun
de | Dr. Braun | Braun
tr | SIR | sir
tr | ılık | ilik
az | QIZ | qiz
el | πότε | ποτέ
sr | чело | celo
sr | kuća | куча
uz | o'z | oz
vi | má | mà
ja | バス | はす
"""


def rows(table):
    return [tuple(line.split(" | ")) for line in table.strip().splitlines()]


@pytest.mark.parametrize(("language", "one", "other"), rows(SAME))
def test_two_spellings_of_one_speech(language, one, other):
    assert cer(one, other, language) == cer(other, one, language) == 0
    assert not wer(one, other, language) > 0


@pytest.mark.parametrize(("language", "one", "other"), rows(DIFFERENT))
def test_different_speech(language, one, other):
    assert cer(one, other, language) > 0 and cer(other, one, language) > 0


def test_an_error_costs_the_same_in_either_spelling():
    assert cer("мой дом", "мои дом", "ru") == 1 / 6
    assert cer("Il a péché", "Il a peche", "fr") == 2 / 8
    assert cer("مَرْحَبًا", "مرحب", "ar") == 1 / 5
    assert cer("Добро јутро", "dobro jutra", "sr") == cer("Dobro jutro", "добро јутра", "sr") == 1 / 10
    assert wer("Dr. Braun kommt", "Doktor Braun geht", "de") == 1 / 3


def test_every_abbreviation_has_its_first_reading():
    tables = tomllib.loads(package_data("short_forms.toml").read_text(encoding="utf-8"))
    for language, table in tables.items():
        for written, entry in table.items():
            stem, _, endings = entry.split(" | ")[0].removesuffix("}").partition("{")
            assert cer(written, stem + endings.split(",")[0], language) == 0, (language, written)

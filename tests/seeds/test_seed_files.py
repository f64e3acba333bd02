import pytest

from sqlmill.errors import DataError
from sqlmill.seeds import read_seed
from sqlmill.seeds.records import MAX_CELL_CHARACTERS

CLEAN = "id,name,price\n1,Beyoncé,1.5\n2,Déjà Vu,22.75\n"
FILLER = "".join(f"{number},plain row\n" for number in range(3000))


def short(value):
    return repr(value)[:40]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (CLEAN.encode("utf-8-sig"), None),
        (CLEAN.encode("utf-16"), "utf-16"),
        (("\ufeff" + CLEAN).encode("utf-16-be"), "utf-16"),
        (CLEAN.replace("\n", "\r\n"), None),
        (CLEAN.replace("\n", "\r"), None),
        (CLEAN.rstrip(), None),
        (CLEAN.replace("\n", "\n\n"), None),
        ("\n \n" + CLEAN, None),
        (CLEAN.replace(",", "\t"), "tabs"),
        (CLEAN.replace(",", "|"), "bars"),
        (CLEAN.replace(",", ";").replace(".", ","), "semicolons"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "semicolons"),
        (CLEAN.replace("id,name", " id , name"), None),
        (CLEAN.replace("\n", ",,\n"), "column 3"),
        (CLEAN + ",,\n\n,,\n", "Dropped 2 empty rows"),
        (CLEAN + ",,\n" * 3000, "Dropped 3,000 empty rows"),
        ("Prices\n" + CLEAN, "line 2"),
        ("Prices,,\n,,\n" + CLEAN, "line 3"),
        ("Report:,Prices,\nDate:,2024-01-02,\n" + CLEAN, "line 3"),
        ("Report,Prices,\nDate,2024-01-02,\n" + CLEAN, "line 3"),
        ("Report,Prices,\n,,\n" + CLEAN, "line 3"),
        ("Report,Prices\n" + CLEAN, "line 2"),
        ("Prices\nA,1\nB,2\nC,3\nD,4\n\n" + CLEAN, "line 7"),
        ("# Exported: 2024-01-02\n# Source: shop\n" + CLEAN, "line 3"),
        ("Prices, 2024\n\n" + CLEAN, "line 3"),
    ],
    ids=short,
)
def test_reads_like_the_clean_file(read, content, note):
    seed = read(content)
    assert [(c.name, c.kind) for c in seed.columns] == [
        ("id", "integer"),
        ("name", "text"),
        ("price", "float"),
    ]
    assert list(seed.rows()) == [["1", "Beyoncé", "1.5"], ["2", "Déjà Vu", "22.75"]]
    assert seed.row_count == 2
    assert [note in each for each in seed.notes] == ([True] if note else [])


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("a,b,c", ["a", "b", "c"], []),
        ("a,b\n1,x\n,\n2,y\n", ["a", "b"], [["1", "x"], [None, None], ["2", "y"]]),
        ("a\n1\n\n2\n\n", ["a"], [["1"], [None], ["2"]]),
        ('a\n1\n""\n', ["a"], [["1"], [None]]),
        ("a,b,c\n1,2\n3,4,5\n", ["a", "b", "c"], [["1", "2", None], ["3", "4", "5"]]),
        ("a,a,\n1,2,3\n", ["a", "a_2", "c"], [["1", "2", "3"]]),
        (",a\n0,x\n", ["a_2", "a"], [["0", "x"]]),
        ("a,,\nx,y,z\nu,v,w\n", ["a", "b", "c"], [["x", "y", "z"], ["u", "v", "w"]]),
        ("artist(s),valence_%\nAsh,8\n", ["artist(s)", "valence_%"], [["Ash", "8"]]),
        ("Sales by year,,\n,,\narea,2023,2024\nN,1,2\n", ["area", "2023", "2024"], [["N", "1", "2"]]),
        ("Sales by month,\narea,2024-01\nN,1\n", ["area", "2024-01"], [["N", "1"]]),
        ("Sales\narea,2023,2024\nN,1,2\n", ["area", "2023", "2024"], [["N", "1", "2"]]),
        ("Report:,Sales\nBy:,Ann\ncode,name\nDE,x\n", ["code", "name"], [["DE", "x"]]),
        ("# By: Ann\n# On: Monday\ncode,name\nDE,x\n", ["code", "name"], [["DE", "x"]]),
        ("full name,\nAl,1990\nBo,1985\n", ["full name", "b"], [["Al", "1990"], ["Bo", "1985"]]),
        ("a,,\n\nx,y,z\n\nu,v,w\n", ["a", "b", "c"], [["x", "y", "z"], ["u", "v", "w"]]),
        ("a,b,\nx,y,n/a\nu,v,1\n", ["a", "b", "c"], [["x", "y", "n/a"], ["u", "v", "1"]]),
        ("#,Name:\n1,x\n", ["#", "Name:"], [["1", "x"]]),
        ("id,t\nall,All\n1,x\n2,y\n", ["id", "t"], [["all", "All"], ["1", "x"], ["2", "y"]]),
        ("id,n\n1,5\n2,6\nTotal,7\n", ["id", "n"], [["1", "5"], ["2", "6"], ["Total", "7"]]),
        ("tags\nx;y\nz;w\n", ["tags"], [["x;y"], ["z;w"]]),
        ("id,tags\n1,x|y|z\n2,u|v|w\n", ["id", "tags"], [["1", "x|y|z"], ["2", "u|v|w"]]),
        ('a,b\n5" nail,"x\r\ny"\n', ["a", "b"], [['5" nail', "x\r\ny"]]),
    ],
)
def test_shapes(read, text, names, rows):
    seed = read(text)
    assert [column.name for column in seed.columns] == names
    assert list(seed.rows()) == rows
    assert seed.row_count == len(rows)


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("", 1, "no header"),
        ("\n\n", 1, "no header"),
        ('id,t\n1,"a\n2,b\n', 2, "never closed"),
        ('id,t\n1,"a\n2,"b"\n', 2, "not closed"),
        (f'id,t\n{FILLER}1,"a"b\n', 3002, "closing quote"),
        ("a,b,c\n1,7,23,90,5\n2\n", 2, "5 values, but the header has 3"),
        ("name\nSmith, Jo\nOak, Al\n", 2, "Put quotes"),
        ('a,b\n1, "x,y"\n', 2, "space before"),
        ("Title\n\na,b\n1,2\n1,2,3\n", 5, "3 values"),
        ("a,b,c\n1,one\ntwo,3\n", 3, "continue the row above"),
        ("a,b,c\n1,2,3\nExported today\n", 3, "remark"),
        ("a,b,c\n1,2,3\n4,5", 3, "cut off"),
        ("```csv\na,b\n1,2\n```\n", 1, "Markdown"),
        ("Report,Sales\nDate,2024-01-02\n\nid,t\n1,a\n2,b\n", 4, "looks like the header"),
        ("Report:,Sales\ncode,name\nDE,x\n", 1, "label above the header"),
        ("id,weight\n,kg\n1,2\n2,3\n", 2, "units"),
        ("id;n\n1;1,5\n2;2,25\nSumme;3,75\n;\n", 4, "total of the others"),
        ("a;b,c\n1;2,5\n", 1, "`delimiter`"),
        ("a,b\n1,x\0y\n", 2, "NUL"),
        ("a,b\n1,x\n".encode("utf-16-le"), 1, "utf-16-le"),
        (CLEAN.encode("utf-16")[:-1], None, "not valid utf-16"),
    ],
    ids=short,
)
def test_refusals_name_the_line_and_cause(read, content, line, cause):
    with pytest.raises(DataError, match=cause) as raised:
        read(content)
    assert (raised.value.path, raised.value.line) == ("seeds/s.csv", line)


@pytest.mark.parametrize("config", [{"delimiter": ""}, {"delimiter": "||"}, {"encoding": "rot13"}])
def test_bad_config(read, config):
    with pytest.raises(DataError, match=next(iter(config))):
        read(CLEAN, **config)


def test_configs_are_obeyed(read):
    assert [column.name for column in read("a|b\n1|2\n", delimiter=";").columns] == ["a|b"]
    assert list(read("a~b\n1~Иван\n".encode("cp1251"), delimiter="~", encoding="cp1251").rows()) == [["1", "Иван"]]


def test_cell_limit(read):
    seed = read(f"a,b\n1,{'é' * 300_000}\n")
    assert list(seed.rows()) == [["1", "é" * 300_000]]
    assert seed.max_row_bytes > 600_000
    with pytest.raises(DataError, match=r"s\.csv:2: A value is longer than"):
        read(f"a,b\n1,{'x' * (MAX_CELL_CHARACTERS + 1)}\n")


def test_a_canonical_file_is_not_copied(read, tmp_path):
    assert read(CLEAN + '3,"say ""hi"",\nthen go",\n').csv_path == tmp_path / "s.csv"


def test_the_copy_is_removed_and_callers_errors_pass(tmp_path):
    path = tmp_path / "s.csv"
    path.write_bytes(b"a;b\r\n1;null\r\n")
    with pytest.raises(OSError, match="the engine's"), read_seed(path, "s.csv") as seed:
        assert seed.csv_path.read_bytes() == b"a,b\n1,\n"
        raise OSError("the engine's")
    assert not seed.csv_path.parent.exists()
    assert path.read_bytes() == b"a;b\r\n1;null\r\n"


def test_a_lone_end_of_data_marker_is_quoted(read):
    assert read("a\n\\.\nx\n").csv_path.read_text().splitlines()[1] == '"\\."'


def test_missing_file(tmp_path):
    with pytest.raises(DataError, match="could not be read"), read_seed(tmp_path / "s.csv", "s.csv"):
        pass


def test_the_canonical_header_is_one_line(read):
    seed = read('"unit\r\nprice"\r\n1\r\n')
    assert seed.columns[0].name == "unit\r\nprice"
    assert seed.csv_path.read_bytes() == b"unit price\n1\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(
            (text, "cp1252")
            for text in ["€5", "½", "5°C", "«\xa0Déjà l’été\xa0» à Orléans", "It’s “Despechá”", "Größe"]
        ),
        ("café 上海", "utf-16"),
        ("a+AGE-b ~{<:Ky~}", "utf-8"),
        ("<meta charset=koi8-r> é", "utf-8"),
    ],
)
def test_encodings_after_much_ascii(read, text, encoding):
    assert list(read(f"id,t\n{FILLER}1,{text}\n".encode(encoding)).rows())[-1] == ["1", text]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Łódź Plzeň Győr", "cp1250"), ("Привет мир", "cp1251"), ("Αθήνα", "cp1253"), ("東京都", "shift_jis")],
)
def test_an_encoding_is_detected_and_named(read, text, encoding):
    seed = read(f"id,t\n1,{text}\n2,{text}\n".encode(encoding))
    assert [row[1] for row in seed.rows()] == [text, text]
    assert seed.notes[0].startswith("Read as ")


def test_totals_and_units_that_may_be_meant_are_loaded(read):
    assert read("whole,first,second\nab,a,b\n12,1,2\n,,\nx,,\n").row_count == 4
    seed = read("area,n\nNorth,1\nSouth,2\nTotal,3\n")
    assert (seed.row_count, "line 4 is the total" in seed.notes[0]) == (3, True)
    assert read("id,n\n1,1\n2,2\nTotal,3\n", column_types={"id": "text"}).row_count == 3
    assert read("id,n\n,kg\n1,1\n2,2\n", column_types={"n": "text"}).row_count == 3

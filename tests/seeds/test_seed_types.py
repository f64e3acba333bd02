import pytest

from sqlmill.errors import DataError

SAME = object()


def column_file(cells, delimiter=","):
    return f"id{delimiter}v\n" + "".join(f'{n}{delimiter}"{cell}"\n' for n, cell in enumerate(cells))


def type_of(column):
    return f"decimal({column.precision},{column.scale})" if column.kind == "decimal" else column.kind


AS_IN_DBT = [
    (["", ""], "integer", [None, None]),
    (["null", "NULL"], "integer", [None, None]),
    (["null", "a", "NULL"], "text", [None, "a", None]),
    (["Null", " null ", "  ", "1"], "integer", [None, None, None, "1"]),
    (["2147483647", "-2147483648", "0"], "integer", SAME),
    (["1.0", "2.", "1e3", "1.5E+3"], "integer", ["1", "2", "1000", "1500"]),
    (["1.0", "2.00"], "integer", ["1", "2"]),
    ([" 1", "2 "], "integer", ["1", "2"]),
    (["1.5", "2", "0.30000000000000004"], "float", SAME),
    ([".5", "-.5", "1e-3"], "float", ["0.5", "-0.5", "0.001"]),
    (["1.234"], "float", SAME),
    (["NaN", "1.5"], "float", SAME),
    (["1,234.50", "1,000"], "float", ["1234.50", "1000"]),
    (["1,234,567", "12"], "integer", ["1234567", "12"]),
    (["True", "FALSE", " true"], "boolean", ["true", "false", "true"]),
    (["t", "f", "yes"], "text", SAME),
    (["true", "1"], "text", SAME),
    ([" a ", "b"], "text", SAME),
    (["2024-01-02", "2024-1-3"], "date", ["2024-01-02", "2024-01-03"]),
    (["2024-02-30"], "text", SAME),
    (["01/02/2024"], "text", SAME),
    (["2024-01-02 1:02:03"], "timestamp", ["2024-01-02 01:02:03"]),
    (["2024-01-02 10:00:00.123"], "text", SAME),
    (["2024-01-02 10:00:00+02:00"], "text", SAME),
    (["2024-01-02", "2024-01-03 10:00:00"], "text", SAME),
    (["2024-01-02T10:00:00", "2024-01-03 10:00:00"], "text", SAME),
    (
        ["2024-01-02T10:00:00Z", "2024-01-02T11:00"],
        "timestamp",
        ["2024-01-02 10:00:00", "2024-01-02 11:00:00"],
    ),
    (["2024-01-02T10:00:00.123000000"], "timestamp", ["2024-01-02 10:00:00.123000"]),
]
WHERE_DBT_LOSES_OR_FAILS = [
    (["00420", "10115"], "text", SAME),
    (["+4930123"], "text", SAME),
    (["$5", "6"], "text", SAME),
    (["5%"], "text", SAME),
    (["1_000"], "text", SAME),
    (["١٢"], "text", SAME),
    (["1\n2"], "text", SAME),
    (["1,50", "22,75"], "text", SAME),
    (["1,000"], "text", SAME),
    (["Null", "Oak", "  "], "text", SAME),
    (["Null"], "text", SAME),
    (["NaN"], "text", SAME),
    (["2147483648"], "bigint", SAME),
    (["-9223372036854775808"], "bigint", SAME),
    (["9223372036854775808"], "decimal(19,0)", SAME),
    (["1234567890123456.78"], "decimal(18,2)", SAME),
    (["9007199254740993", "0.5"], "decimal(17,1)", SAME),
    (["9" * 38], "decimal(38,0)", SAME),
    (["9" * 39], "text", SAME),
    (["9" * 5000], "text", SAME),
    (["1e40"], "float", ["1" + "0" * 40]),
    (["1e999"], "text", SAME),
    (["1e-999"], "text", SAME),
    (["2024-01-02T10:00:00+0200"], "timestamptz", ["2024-01-02 10:00:00+02:00"]),
    (["2024-01-02T10:00:00+02:00", "2024-01-02T10:00:00"], "text", SAME),
    (["2024-01-02T10:00:00.123456789"], "text", SAME),
]


@pytest.mark.parametrize(("cells", "kind", "values"), AS_IN_DBT + WHERE_DBT_LOSES_OR_FAILS)
def test_type_and_values(read, cells, kind, values):
    seed = read(column_file(cells))
    assert type_of(seed.columns[1]) == kind
    assert [row[1] for row in seed.rows()] == (cells if values is SAME else values)


@pytest.mark.parametrize(
    ("usual", "odd", "kind"),
    [
        ("1", "0.5", "float"),
        ("999999999", "3000000000", "bigint"),
        ("123456", "0.12345678901234567891", "decimal(26,20)"),
        ("1", "007", "text"),
        ("true", "1", "text"),
        ("", "2024-01-02", "date"),
        ("1.234", "1,234", "text"),
    ],
)
@pytest.mark.parametrize("position", [0, 3000])
def test_one_row_anywhere_decides_the_type(read, usual, odd, kind, position):
    cells = [usual] * 3000
    cells.insert(position, odd)
    seed = read(column_file(cells))
    assert type_of(seed.columns[1]) == kind
    assert [row[1] or "" for row in seed.rows()] == cells


@pytest.mark.parametrize(
    ("text", "kinds", "row"),
    [
        ("a;b\n1,50;1.234,5\n", ["float", "float"], ["1.50", "1234.5"]),
        ("a;b\n1,50;1.234\n", ["float", "integer"], ["1.50", "1234"]),
        ("a;b\n1,50;1,234\n", ["float", "float"], ["1.50", "1.234"]),
        ("a;b\n1.50;1.234\n", ["float", "float"], ["1.50", "1.234"]),
        ("a;b\n1;1,234\n", ["integer", "text"], ["1", "1,234"]),
        ("a;b\n1;1.234\n", ["integer", "text"], ["1", "1.234"]),
        ('a,b\n1.5,"1,234"\n', ["float", "integer"], ["1.5", "1234"]),
        ("a\tb\n1,5\t1.200\n", ["float", "integer"], ["1.5", "1200"]),
        ("a\tb\n1\t1.200\n", ["integer", "float"], ["1", "1.200"]),
        ("a\tb\n1\t100.200.300\n", ["integer", "text"], ["1", "100.200.300"]),
        ("a|b\n1,5|1.200\n", ["text", "text"], ["1,5", "1.200"]),
        ('a,b\n"1,5",1.200\n', ["text", "text"], ["1,5", "1.200"]),
        ("a;b\n1 234,5;15\xa0000\n", ["float", "integer"], ["1234.5", "15000"]),
        (
            "a;b;c\n1,5;192.168.100.200;123 456 789\n",
            ["float", "text", "text"],
            ["1.5", "192.168.100.200", "123 456 789"],
        ),
    ],
)
def test_the_file_shows_its_decimal_mark(read, text, kinds, row):
    seed = read(text)
    assert [column.kind for column in seed.columns] == kinds
    assert list(seed.rows()) == [row]


def test_an_ambiguous_mark_is_named(read):
    assert "'1,000'" in read(column_file(["1,000"])).notes[0]


@pytest.mark.parametrize(
    ("declared", "cells", "values"),
    [
        ("text", ["007", "True", " x ", "null", "Null"], ["007", "True", " x ", None, "Null"]),
        ("varchar(3)", ["abc", "NULL"], ["abc", None]),
        ("INTEGER", ["1.0", "1e3", " 2", "007", "null"], ["1", "1000", "2", "7", None]),
        ("numeric(8, 2)", ["1.230", "5"], SAME),
        ("numeric(8,-2)", ["1200"], SAME),
        ("numeric", ["1.23456789012345678901"], SAME),
        ("real", ["0.1", "16777216"], SAME),
        ("double precision", ["0.30000000000000004", "Infinity"], SAME),
        ("integer", ["many"], SAME),
        ("integer[]", ["{1,2}"], SAME),
        ("interval", ["1.5"], SAME),
        ("date", ["2008-09-12 19:08:31", " ", "null"], ["2008-09-12 19:08:31", None, None]),
        ("numeric(8,2)", ["1.234", "0.0001"], SAME),
        ("real", ["55.123456", "-179.99999999", "16777216", "1e30", "1234567.891"], SAME),
        ("float8", ["0.12345678901234567890123"], SAME),
    ],
)
def test_declared_values_pass(read, declared, cells, values):
    seed = read(column_file(cells), column_types={"v": declared, "absent": "text"})
    assert [column.declared for column in seed.columns] == [None, declared]
    assert [row[1] for row in seed.rows()] == (cells if values is SAME else values)


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("integer", "1.6"),
        ("bigint", "1e-1"),
        ("integer", "1_0.5"),
        ("decimal(8)", "1.5"),
        ("numeric(8,-2)", "1250"),
        ("character varying(3)", "abcd"),
        ("real", "16777217"),
        ("real", "123456789.5"),
        ("real", "1e60"),
        ("float8", "9007199254740993"),
    ],
)
def test_declared_type_never_cuts_text_or_whole_digits(read, declared, value):
    with pytest.raises(DataError) as raised:
        read(f'id,v\n"two\nlines",100\n2,{value}\n', column_types={"v": declared})
    assert str(raised.value).startswith(f"seeds/s.csv:4: The value '{value}' in column 'v'")


def test_declared_numbers_take_decimal_commas(read):
    types = {"v": "numeric(8,2)"}
    assert list(read("id;v\n1;1.234,50\n", column_types=types).rows()) == [["1", "1234.50"]]
    assert list(read("id;v\n1;0,125\n", column_types=types).rows()) == [["1", "0.125"]]
    with pytest.raises(DataError, match="thousands or decimals"):
        read("id;v\n1;1,250\n", column_types=types)


def test_a_declared_date_says_that_it_drops_the_time(read):
    assert "19:08:31" in read("v\n2008-09-12 19:08:31\n", column_types={"v": "date"}).notes[0]
    assert read("v\n2008-09-12 00:00:00\n", column_types={"v": "date"}).notes == []


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("v", ["1.1", "1.10"], "text"),
        ("v", ["3.9", "3.10", "3.11"], "text"),
        ("v", ["2024.2", "7", " 2024.20"], "text"),
        ("v", ["1.1", *["2.3"] * 3000, "1.10"], "text"),
        ("version", ["1.10", "2.3"], "text"),
        ("ICD code", ["250.01", "250.10"], "text"),
        ("version", ["1.0", "1.1"], "float"),
        ("price_per_sku", ["1.10", "2.30"], "float"),
        ("v", ["1.50", "2.25"], "float"),
        ("v", ["1.10", "1.20", "1.90"], "float"),
        ("v", ["1.5", "1.50", "2", "2.0"], "float"),
        ("v", ["1.1", "1.10", "1.05"], "float"),
    ],
)
def test_codes_stay_text_and_amounts_do_not(read, name, cells, kind):
    seed = read("\n".join([name, *cells]))
    assert seed.columns[0].kind == kind
    assert [row[0] for row in seed.rows()] == cells


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["1", "2.5", "#DIV/0!"], "#DIV/0!"), (["31.01.2024"], "YYYY-MM-DD"), (["1,50"], "list"), (["a", "b", "1"], None)],
)
def test_unexpected_text_is_explained(read, cells, cause):
    assert [cause in note for note in read(column_file(cells)).notes] == ([True] if cause else [])


@pytest.mark.parametrize(
    ("text", "declared", "values"),
    [
        ("p;v\n1,5;1.200\n", "numeric(8,3)", ["1200"]),
        ("p;v\n1,5;1.000\n", "integer", ["1000"]),
        ("p;v\n1;1,250\n2;2,5\n", "numeric(8,2)", ["1.250", "2.5"]),
        ("p;v\n1;1.234\n", "numeric(8,3)", ["1.234"]),
        ("p\tv\n1,5\t1.200\n", "double precision", ["1200"]),
        ('p,v\n1,"1,50"\n', "numeric", ["1.50"]),
        ('p,v\n1,"1,234.5"\n2,"1,200"\n', "numeric", ["1234.5", "1200"]),
        ("p,v\n1,1.000\n", "integer", ["1"]),
        ("p,v\n1,01.02.2024\n2,1. 3. 2024\n3,\n", "date", ["2024-02-01", "2024-03-01", None]),
        ("p,v\n1,01.02.24\n2,01.02.85\n", "date", ["2024-02-01", "1985-02-01"]),
        ("p,v\n1,01.02.2024 10:30\n", "timestamp(3) with time zone", ["2024-02-01 10:30"]),
        ("p,v\n1,01/02/2024\n2,31/01/2024\n", "date", ["2024-02-01", "2024-01-31"]),
        ("p,v\n1,1/2/24\n2,1/31/24\n", "DATE", ["2024-01-02", "2024-01-31"]),
        ("p,v\n1,01/02/2024\n", "date", ["01/02/2024"]),
    ],
)
def test_declared_columns_follow_the_file(read, text, declared, values):
    assert [row[1] for row in read(text, column_types={"v": declared}).rows()] == values


@pytest.mark.parametrize(
    ("text", "declared", "cause"),
    [
        ("p;v\n1;950\n2;1.000\n", "integer", "thousands or decimals"),
        ("p;v\n1,5;950\n2;1,255\n", "integer", "rounded"),
        ("p,v\n1,01.02.2024\n2,01.13.2024\n", "date", "has the month first, but"),
        ("p;v\n1;01/01/2024\n2;01/02/2024\n", "date", "day or with the month"),
        ("p,v\n1,\n2,24-01-02\n", "date", "day or with the year"),
    ],
)
def test_ambiguous_declared_values_are_refused(read, text, declared, cause):
    with pytest.raises(DataError, match=rf"s\.csv:3: .*{cause}"):
        read(text, column_types={"v": declared})


def test_column_types_keys(read):
    seed = read(
        "Code,a,A,zipcode\n1,2,3,4\n", column_types={"code": "text", "a": "text", "zip_code": "text", "x": "text"}
    )
    assert [column.declared for column in seed.columns] == ["text", "text", None, None]
    assert ["Did you mean 'zipcode'" in note for note in seed.notes] == [True]

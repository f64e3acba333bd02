from docs.macros_page import PAGE, page


def test_the_reference_of_macros_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run `make reference`."

from docs.configs_page import PAGE, page


def test_the_reference_of_configs_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run `make reference`."

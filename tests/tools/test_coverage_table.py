from tools.coverage_table import PAGE, page


def test_the_coverage_page_is_current():
    assert PAGE.read_text() == page(), "run python -m tools.coverage_table"

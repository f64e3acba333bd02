"""The report on the terminal, in Markdown and in Chromium."""

import base64
import gzip
import re
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

MARKUP = "<img src=x onerror=alert(1)> | **b** `c` [l](http://x.test) @team &amp; _i_ </details>"


@pytest.fixture
def repo(duckdb_repo):
    duckdb_repo.commit_shop()
    duckdb_repo.zero_coupons()
    return duckdb_repo


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a review from disk. A script error or a breach of the page's policy fails the test."""
    page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
    complaints = []
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))

    def open_review(repo, flags=""):
        repo.run(f"review --output html --output-path {tmp_path / 'review.html'} {flags}", None)
        page.goto((tmp_path / "review.html").as_uri())
        page.wait_for_selector("main h1")
        return page

    yield open_review
    page.close()
    assert complaints == []


def with_value(repo, value):
    """Bob is renamed, by way of a table, so that the value is in no code."""
    repo.query(f"create table renamed as select '{value}' as name")
    repo.edit("models/orders.sql", "'bob'", "(select name from renamed)")


def test_the_terminal_leads_with_what_matters_most(repo):
    lines = repo.run("review").lines
    assert lines[2:5] == [
        "! Data changes in 2 models: paid, totals",
        "! It reaches 1 exposure: revenue",
        "✓ Tests: 3 passed",
    ]
    assert any(re.search(r"total +1 row +60 → 40 \(-33.3%\)", line) for line in lines)
    assert any(re.fullmatch(r" +ann +30 → 10", line) for line in lines)
    repo.edit("models/names.sql", "customer", "customer as name")
    assert repo.run("review").lines[2] == "✗ Breaking in names: the column customer is gone"


@pytest.mark.parametrize("form", ["markdown", "json", "html"])
def test_shareable_outputs_hold_rows_only_when_asked(repo, form):
    def output(flags):
        text = repo.run(f"review --output {form} {flags}").stdout
        packed = re.search(r'id="data-report">(.*?)<', text)
        return gzip.decompress(base64.b64decode(packed[1])).decode() if packed else text

    with_value(repo, "zelda")
    repo.write({"tests/nobody.sql": "select * from {{ ref('names') }}"})
    assert "zelda" not in output("")
    assert "zelda" in output("--examples")


def test_secrets_and_logs_stay_out_of_the_report(repo):
    with_value(repo, "hunter2-Secret")
    repo.edit("models/totals.sql", "select", "{{ log('noise', info=true) }}{{ print('noise') }} select")
    ran = repo.run("review", env={"DBT_ENV_SECRET_KEY": "hunter2-Secret"})
    assert "hunter2" not in ran.output and "*****" in ran.stdout and "noise" not in ran.output


def test_values_cannot_control_the_terminal(repo):
    with_value(repo, "\x1b[2Ja\nb")
    assert r"\x1b[2Ja\nb" in repo.run("review").stdout


def test_values_and_code_stay_text_in_markdown(repo):
    with_value(repo, MARKUP)
    repo.edit("models/paid.sql", "select", "/*\n```\n<b>\n*/ select")
    tokens = MarkdownIt().enable("table").parse(repo.run("review --output markdown --examples").stdout)
    cells = [token.children for above, token in pairwise(tokens) if above.type == "td_open"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert MARKUP in [cell[0].content.replace("\u2060", "") for cell in cells if cell]
    assert any("```" in token.content and "<b>" in token.content for token in tokens if token.type == "fence")


def test_markdown_fits_in_a_comment(duckdb_repo):
    columns = ", ".join(f"1 as {'long_name_' * 20}{number}" for number in range(150))
    duckdb_repo.commit({f"models/m{number}.sql": "select 1 as id" for number in range(3)})
    duckdb_repo.write({f"models/m{number}.sql": f"select 1 as id, {columns}" for number in range(3)})
    comment = duckdb_repo.run("review --output markdown").stdout
    assert len(comment) < 65536 and "does not fit" in comment


def test_the_page(repo, visit):
    page = visit(repo, """--examples --query "select sum(total) as t from {{ ref('totals') }}" """)
    assert page.inner_text("h1") == "Data changes in 2 models"
    tints = {
        name: page.locator(f'.box[data-id$="{name}"] .glyph').evaluate("shape => getComputedStyle(shape).stroke")
        for name in ("orders", "paid", "totals")
    }
    assert len(set(tints.values())) == 3
    paid, totals = page.locator("details.node").all()
    assert "case when method" in paid.locator(".diff-line.new").inner_text()
    assert "60 → 40" in totals.inner_text() and totals.locator(".chart .bar").count() == 4
    totals.locator("summary").click()
    assert not totals.locator(".chart").is_visible()
    page.click('.box[data-id$="totals"]')
    assert totals.locator(".chart").is_visible()
    assert page.locator(".answer td").all_inner_texts() == ["60", "40"]


def test_the_page_keeps_values_as_text_and_fits_a_phone(repo, visit):
    with_value(repo, MARKUP)
    repo.write({"tests/nobody.sql": "select * from {{ ref('names') }}", "models/broken.sql": "select nothing"})
    page = visit(repo, "--examples")
    assert page.inner_text("h1") == "Build fails in 1 model"
    assert MARKUP in page.locator(".grid td").all_text_contents() and page.locator("main img").count() == 0
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_the_page_of_no_change(duckdb_repo, visit):
    duckdb_repo.commit_shop()
    assert visit(duckdb_repo).inner_text("h1") == "No changes"


PHONE = {"width": 375, "height": 700}
CUT_OFF = """[...document.querySelectorAll('.grid, .grid td, .outline td, .code-diff')]
    .filter((each) => each.scrollWidth > each.clientWidth + 1 && each.clientWidth).map((each) => each.innerText)"""
RATES = "code,name,rate,since,note\n" + "".join(f"c{n},Rate {n},{n},2024-01-01,plain\n" for n in range(10, 30))


@pytest.fixture
def new_rates(duckdb_repo):
    duckdb_repo.commit({"seeds/rates.csv": RATES})
    duckdb_repo.edit("seeds/rates.csv", "Rate 12,12", "Rate 12,99")
    duckdb_repo.edit("seeds/rates.csv", "c20,Rate 20,20,2024-01-01,plain", f"c40,Rate 40,40,2024-01-01,{'long ' * 30}x")
    return duckdb_repo


def test_a_changed_seed_is_a_diff_of_its_rows(new_rates, visit):
    signs = [("-", "c12", "12"), ("+", "c12", "99"), ("-", "c20", "20"), ("+", "c40", "40")]
    assert re.findall(r"(?m)^ +([-+]) +(c\d+) +Rate \d+ +(\d+)", new_rates.run("review").stdout) == signs
    comment = new_rates.run("review --output markdown --examples").stdout
    assert re.findall(r"(?m)^\| ([-+]) \| (c\d+) \| Rate \d+ \| (\d+)", comment) == signs
    assert new_rates.review()["nodes"]["rates"]["diff"]["row_diff"] is None
    page = visit(new_rates, "--examples")
    assert page.locator("tr.gone td:nth-child(2)").all_inner_texts() == ["c12", "c20"]
    assert page.locator("tr.new td:nth-child(2)").all_inner_texts() == ["c12", "c40"]
    assert page.locator(".grid mark").all_inner_texts() == ["12", "99"]


def test_no_value_is_out_of_sight_on_a_phone(new_rates, visit):
    page = visit(new_rates, "--examples")
    assert page.evaluate(CUT_OFF) != []
    page.set_viewport_size(PHONE)
    assert page.evaluate(CUT_OFF) == [] and page.evaluate("document.documentElement.scrollWidth") == 375
    heading = "cell => getComputedStyle(cell, '::before').content"
    assert page.locator("tr.new td:has(mark)").evaluate(heading) == '"rate"'


def test_the_lineage_is_an_outline_on_a_phone(repo, visit):
    page = visit(repo)
    assert page.is_visible(".graph") and not page.is_visible(".outline")
    page.set_viewport_size(PHONE)
    assert not page.is_visible(".graph") and page.evaluate(CUT_OFF) == []
    names = page.locator(".outline .name").all()
    assert [name.inner_text() for name in names] == ["paid", "totals", "revenue"]
    assert all(above.bounding_box()["x"] < below.bounding_box()["x"] for above, below in pairwise(names))
    assert "1 of 3 rows changed: amount" in page.inner_text(".outline") and "reads orders" in page.inner_text(
        ".outline"
    )


@pytest.mark.parametrize("size", [PHONE, {"width": 1280, "height": 500}])
def test_back_and_anchors_return_to_the_place(duckdb_repo, visit, size):
    duckdb_repo.commit({f"models/m{number:02}.sql": "select 1 as id" for number in range(16)})
    duckdb_repo.write({f"models/m{number:02}.sql": "select 2 as id" for number in range(16)})
    page = visit(duckdb_repo)
    page.set_viewport_size(size)
    card = page.locator("details.node").nth(13)

    def is_at_card():
        page.wait_for_function("card => Math.abs(card.getBoundingClientRect().top - 20) < 2", arg=card.element_handle())
        return card.locator(".diff-line.new").is_visible()

    for link in (".overview a", ".outline a" if size is PHONE else ".graph a"):
        if link == ".outline a":
            page.click(".outline .more")
        chosen = page.locator(f"{link}[href$='m13']")
        chosen.focus()
        chosen.scroll_into_view_if_needed()
        start = page.evaluate("scrollY")
        chosen.dispatch_event("click")
        assert is_at_card() and page.url.endswith(".m13")
        page.reload()
        assert is_at_card()
        page.go_back()
        page.wait_for_function("start => Math.abs(scrollY - start) < 2", arg=start)
        page.go_forward()
        assert is_at_card()
        address = page.url
        page.go_back()
    page.goto("about:blank")
    page.goto(address)
    assert is_at_card()


def test_a_folder_is_no_output_path(repo, tmp_path):
    for folder in (tmp_path, "reports/"):
        ran = repo.run(f"review --output html --output-path {folder}", 2)
        assert "is a folder" in ran.output and "review.html" in ran.output
    assert not (repo.root / "reports").exists()

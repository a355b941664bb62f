"""The pages in Chromium, with no network."""

import csv
import json
import shutil

import pyarrow as pa
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from flows.jobs.report import report
from flows.jobs.workspace import Run, Workspace
from tests.support import python_function, write_files

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
MARKUP = "<!--<script></pre></script><script>document.title='ran'</script><img src=x onerror=document.title='ran'>"
MARKUP += " | [a](b) ![c](d)"


@pytest.fixture(scope="module")
def run(tmp_path_factory, run_stages):
    folder = tmp_path_factory.mktemp("pages")
    rows = [{"code": python_function(n), "split": "train" if n < 300 else "test"} for n in range(330)]
    rows = [row | {"docstring": row["code"].split('"""')[1]} for row in rows]
    marked = {
        "code": f'def f():\n    return "{MARKUP}"',
        "docstring": "x",
        "docstring_tokens": ["=1+1", MARKUP],
        "path": MARKUP,
    }
    rows = [marked | {"split": "test"}, *rows, rows[0] | {"split": "test"}]
    table = write_files(folder, {"<b>&.jsonl": "\n".join(map(json.dumps, rows))}) / "<b>&.jsonl"
    return run_stages(folder, table, train__steps=120, data__language="python")


@pytest.fixture(scope="module")
def large(two_nights, tmp_path_factory):
    """The second night's page, with 10,000 predictions of known scores."""
    workspace = Workspace(shutil.copytree(two_nights[1].workspace.path, tmp_path_factory.mktemp("large") / "workspace"))
    run = Run(workspace, two_nights[1].id)
    model_row = run.predictions().to_pylist()[0]
    rows = [
        model_row
        | {"id": f"{n:05}", "function": f"load_{n}", "class_name": "Shed", "path": "shed.py", "line": n + 1}
        | {"repo": f"repo-{n % 4}", "language": "go" if n % 8 == 1 else "python", "code": "load()\n" * 100}
        | {"rouge_l": 10 + n % 80, "confidence": n / 20_000}
        for n in range(10_000)
    ]
    rows[9000] |= {"function": "worst", "rouge_l": 0, "code": "the worst code"}
    rows[9999] |= {"function": "load"}
    metrics = run.metrics()
    subset = next(iter(metrics["by_repository"].values()))
    metrics["by_repository"] = {f"repo-{n}": subset for n in range(4)}
    run.results().save_scores(metrics, pa.Table.from_pylist(rows))
    return report(run).as_uri()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True, viewport={"width": 1280, "height": 720}) as context:
        page = context.new_page()
        problems = []
        page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        yield page
        assert problems == []


def names(page):
    return page.locator(".prediction .function").all_inner_texts()


@needs_chromium
@pytest.mark.parametrize("size", [(1280, 720), (390, 844)])
def test_the_first_screen_answers_three_questions(page, run, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.goto((run.path / "report.html").as_uri())
    scores = run.metrics()["systems"]["she"]
    assert page.locator(".answer strong").all_inner_texts() == [
        f"{scores['rouge_l']:.1f} ROUGE-L, {scores['bleu']:.1f} BLEU",
        "First champion",
        "Only roughly: few rows",
    ]
    box = page.locator(".answers").bounding_box()
    assert box["y"] + box["height"] < size[1]
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]
    assert page.locator("table.scores").count() == 2  # One test row repeats a training row.
    assert page.locator("#graph rect").count() > 5


@needs_chromium
def test_predictions_are_searchable_and_stay_text(page, run):
    page.goto((run.path / "report.html").as_uri())
    visible = page.locator(".prediction:visible")
    assert visible.count() == 10
    page.click("#more")
    assert visible.count() == 32
    word = python_function(305).split("_")[1].split("(")[0]
    page.fill("#search", f"FORGET {word}")
    assert visible.count() == 1
    assert word in visible.locator("mark").all_inner_texts()
    page.fill("#search", "onerror")
    visible.locator("summary").click()
    assert MARKUP in visible.locator("pre").inner_text()
    assert page.title() != "ran"
    assert (page.locator("img").count(), page.locator("script:not([type='application/json'])").count()) == (0, 1)


@needs_chromium
@pytest.mark.parametrize("size", [(1280, 720), (390, 844)])
def test_a_reader_finds_the_changes_a_rejection_and_the_worst_prediction(page, large, two_nights, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.goto(large)
    assert page.locator(".warning").first.inner_text() == "Warning: The source <i>tools is gone."
    box = page.locator("#changes").bounding_box()
    assert box["y"] + box["height"] < size[1]
    page.click("#changes summary")
    assert page.locator("#changes tr", has_text="go").first.inner_text().split() == ["go", "90", "0", "90", "0"]

    page.click("nav >> text=Rejections")
    page.click("#rejected-placeholder summary")
    assert "The comment is a note such as TODO" in page.inner_text("#rejected-placeholder summary")
    assert page.inner_text("#rejected-placeholder .example").split() == ["mow", "app/bare.py:2", '"""TODO"""']

    page.click("nav >> text=Predictions")
    page.select_option("#order", label="Lowest score first")
    worst = page.locator(".prediction").first
    worst.locator("summary").click()
    assert worst.locator("details").inner_text().split("\n") == ["Shed.worst repo-0/shed.py:9001", "the worst code"]
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]

    page.click("#changes h2 a")
    assert page.title().endswith(two_nights[0].id)


@needs_chromium
def test_a_search_finds_an_exact_name_first_and_survives_back(page, large):
    page.goto(large)
    page.click("a[data-repo='repo-3']")
    page.fill("#search", "load")
    assert names(page)[:2] == ["Shed.load", "Shed.load_3"]
    assert page.inner_text("#matches") == "2,500 of 10,000 rows"
    page.select_option("#order", label="Most confident first")
    page.click("#more")
    before = names(page)
    assert before[1] == "Shed.load_9995"
    page.click("text=All runs")
    assert page.title() == "SHE runs"
    page.go_back()
    assert (page.input_value("#search"), names(page)) == ("load", before)

    page.select_option("#repo", "repo-1")
    page.select_option("#language", "go")
    assert page.inner_text("#matches") == "1,250 of 10,000 rows"


@needs_chromium
def test_show_more_keeps_the_keyboards_place(page, run):
    page.goto((run.path / "report.html").as_uri())
    page.locator(".prediction summary").last.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.is_hidden("#more")
    assert page.locator(".prediction").nth(10).locator("summary:focus").count() == 1


@needs_chromium
def test_without_its_script_a_page_still_lists_the_lowest_scores(browser, large):
    with browser.new_context(offline=True, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(large)
        assert page.locator("#listed td").first.inner_text() == "worst"
        assert page.is_hidden("#search")


@needs_chromium
def test_the_index_plots_the_series_and_leads_to_the_report(page, run):
    page.goto((run.workspace.path / "index.html").as_uri())
    assert page.locator("circle").count() == 3
    page.click(f"text={run.id}")
    assert page.title().endswith(run.id)


def test_summaries_stay_text_in_markdown_and_csv(run):
    for file in (run.path / "report.md", run.dataset_path / "README.md"):
        html = MarkdownIt("js-default", {"html": True}).render(file.read_text())
        assert not any(tag in html for tag in ("<script", "<img", "<a ", "<b>"))
    assert "&lt;script&gt;" in MarkdownIt("js-default").render((run.path / "report.md").read_text())
    with (run.path / "predictions.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["reference"] == f"'=1+1 {MARKUP}"

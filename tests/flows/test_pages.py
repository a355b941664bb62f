"""The pages in Chromium, with no network."""

import csv
import json
import shutil

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from tests.support import python_function, write_files

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
MARKUP = "</pre></script><script>document.title='ran'</script><img src=x onerror=document.title='ran'> | [a](b) ![c](d)"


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


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_context(offline=True, viewport={"width": 1280, "height": 720}).new_page()
        problems = []
        page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        yield page
        assert problems == []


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
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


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

import json
import re
import shutil
from pathlib import Path

import pytest

from benchmarks import confidence, truth
from flows.describing.describer import Describer
from she_model.confidence import checker
from she_model.inference.profile import InferenceProfile
from tests.support import python_function, write_files

MODEL = next((Path(__file__).parent / "fixtures/format-1-indexed/runs").glob("*/model"))
SHAPES = '''
class Box:
    def area(self):
        """Measure the surface."""
        return self.width * self.height

    def get_width(self):
        """TODO"""
        return self.width

    def grow(self, factor):
        """Make the box larger."""
        self.width *= factor

    def is_flat(self):
        return self.height == 0
'''
SUMS = "package sums\n\n// Add returns the total of two numbers.\nfunc Add(a, b int) int { return a + b }\n"
ANSWERS = {
    "shapes/box.py:3:area": ("Measure the surface.", 0.9),
    "shapes/box.py:11:grow": ("Delete the box.", 0.2),
    "sums/add.go:4:Add": ("Does something.", 0.6),
}
LABELS = {"Delete the box.": "wrong", "Does something.": "vague"}


@pytest.fixture(autouse=True)
def projects(tmp_path, monkeypatch):
    lines = [json.dumps({"function": key, "summary": text, "confidence": p}) for key, (text, p) in ANSWERS.items()]
    write_files(tmp_path, {"shapes/box.py": SHAPES, "sums/add.go": SUMS, "rival.jsonl": "\n".join(lines)})
    monkeypatch.chdir(tmp_path)


def sheet(*arguments):
    truth.main(["sheet", *arguments, "--out=sheet", "--key=key.json"])
    return [part.read_text() for part in sorted(Path("sheet").iterdir())]


def candidates(parts):
    # As in "- 2.1: Get the width."
    return re.findall(r"^- (\d+\.\d+): (.*)", "".join(parts), re.MULTILINE)


def label_lines(parts):
    return [f"{number} {LABELS.get(text, 'good')}" for number, text in candidates(parts)]


def tally(lines):
    Path("labels.txt").write_text("\n".join(lines))
    truth.main(["tally", "key.json", "labels.txt"])


def test_a_blind_sheet_is_tallied_by_system_project_and_confidence(capsys):
    parts = sheet("shapes", "sums", "--answers=rival=rival.jsonl", "--part-characters=1")
    assert len(parts) == 3
    assert all(part.startswith(truth.RUBRIC) for part in parts)
    whole = "".join(parts)
    assert not any(secret in whole for secret in ("rival", "author", "0.9", "box.py"))
    # The author and the rival agree on it, and it is gone from the code.
    assert whole.count("Measure the surface.") == 1
    assert len(candidates(parts)) == 5

    tally(label_lines(parts))
    table = capsys.readouterr().out
    assert "| author | (all) | 3 | 100% | 100% (44 to 100) | 0% (0 to 56) | 0% (0 to 56) |" in table
    assert "| rival | shapes | 2 | 100% | 50% (9 to 91) | 0% (0 to 66) | 50% (9 to 91) |" in table
    assert "| rival | (all) | 0.6 | 2 | 67% | 50% (9 to 91) | 50% (9 to 91) | 0% (0 to 66) |" in table


def test_answers_below_the_lowest_confidence_count_only_for_coverage(capsys):
    parts = sheet("shapes", "--answers=rival=rival.jsonl", "--min-confidence=0.5")
    assert "Delete the box." not in parts[0]
    tally(label_lines(parts))
    assert "| rival | (all) | 1 | 50% | 100% (21 to 100) |" in capsys.readouterr().out


def test_a_model_says_of_undocumented_functions_what_it_says_to_a_user():
    sheet("shapes", "--undocumented", "--name", f"--model=tiny={MODEL}")
    answers = json.loads(Path("key.json").read_text())["answers"]
    expected = Describer.load(MODEL).describe(SHAPES, "python")[-1]
    assert [(answer["system"], answer["function"], answer["summary"]) for answer in answers] == [
        ("tiny", "shapes/box.py:15:is_flat", expected.summary),
        ("name", "shapes/box.py:15:is_flat", "Is flat."),
    ]
    assert answers[0]["confidence"] == pytest.approx(expected.confidence, abs=0.02)


def test_labels_that_do_not_fit_the_sheet_are_refused():
    first, *others = label_lines(sheet("shapes", "--name"))
    for lines, complaint in [
        (others, "missing for 1 of the candidates: 1.1"),
        (["1.1 fine", *others], "labels.txt:1 has no known label"),
        (["9.9 good", first, *others], "not on this key's sheet"),
        ([first, first, *others], "a second time"),
    ]:
        with pytest.raises(SystemExit, match=complaint):
            tally(lines)


def test_a_system_must_answer_every_function():
    with pytest.raises(SystemExit, match="lacks 1 of the sampled functions, such as shapes/box.py:15:is_flat"):
        sheet("shapes", "--undocumented", "--answers=rival=rival.jsonl")


def test_the_confidence_is_fitted_to_a_sheets_labels(monkeypatch, capsys):
    model = shutil.copytree(MODEL, "tiny")
    write_files(Path("tools"), {"tools.py": python_function(0) + python_function(1)})
    parts = sheet("shapes", "tools", "--model=tiny=./tiny")
    write_files(Path("labels"), {"all.txt": "\n".join(label_lines(parts))})
    confidence.main(["key.json=labels", "--own=tiny=tiny"])
    assert len(InferenceProfile.load(Path(model)).calibration.truth) == 2
    shipped = json.loads(checker.WEIGHTS_FILE.read_text())
    monkeypatch.setattr(checker, "WEIGHTS_FILE", Path("weights.json"))
    confidence.main(["key.json=labels"])
    fitted = json.loads(Path("weights.json").read_text())
    assert (fitted["labels"], len(fitted["weights"])) == (8, len(shipped["weights"]))
    assert "| author | 0 | 4 | 100% | 100% (51 to 100) |" in capsys.readouterr().out

import pytest

from flows.jobs.scoring.score import score_files
from schemas.words import reference_of
from she_model.metrics import meteor_jar

WRITTEN = "Returns the size of a list, or zero.\nOpens the door (if it is shut).\n"
TOKENISED = "returns the size of a list , or zero .\nopens the door ( if it is shut ) .\n"


@pytest.fixture
def score(tmp_path, monkeypatch):
    monkeypatch.setattr(meteor_jar, "why_unavailable", lambda: "The jar takes seconds to start.")

    def score(predictions, references, **options):
        (tmp_path / "predictions").write_bytes(predictions.encode())
        (tmp_path / "references").write_bytes(references.encode())
        return score_files(tmp_path / "predictions", tmp_path / "references", **options)

    return score


def warnings_in(caplog):
    return [record.message for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(
    ("one", "other"),
    [("返回两个数的和", "关闭当前打开文件"), ("リストを返す", "画面が閉じた"), ("คืนค่าผลรวม", "ปิดไฟล์ที่เปิดอยู่")],
)
def test_unspaced_text_is_split_as_preprocessing_splits_it(score, one, other):
    assert score(one, other) == score(reference_of(one), reference_of(other))
    assert score(one, other)["bleu"] < 30
    assert score(one, reference_of(one))["bleu"] == pytest.approx(100)


def test_tokenise_treats_both_files_as_a_dataset_does(score, caplog):
    assert score(WRITTEN, TOKENISED, tokenise=True)["bleu"] == pytest.approx(100)
    assert score(TOKENISED, WRITTEN, tokenise=True)["bleu"] == pytest.approx(100)
    assert not warnings_in(caplog)


@pytest.mark.parametrize(
    ("predictions", "references", "named"),
    [
        (WRITTEN, TOKENISED, "predictions has capital letters and punctuation attached to words,"),
        (TOKENISED, WRITTEN.lower(), "references has punctuation attached to words,"),
        (TOKENISED.title(), TOKENISED, "predictions has capital letters,"),
    ],
)
def test_a_mismatch_in_tokenisation_is_named(score, caplog, predictions, references, named):
    assert score(predictions, references)["bleu"] < 100
    (warning,) = warnings_in(caplog)
    assert named in warning
    assert "--tokenise" in warning


@pytest.mark.parametrize(("predictions", "references"), [(TOKENISED, TOKENISED), (WRITTEN, WRITTEN.replace(".", ""))])
def test_files_that_are_tokenised_alike_get_no_warning(score, caplog, predictions, references):
    score(predictions, references)
    assert not warnings_in(caplog)


@pytest.mark.parametrize("stray", ["\r", "\r ", "\x0b", "\x0c", "\x85", "\u2028"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_a_line_feed_ends_a_line(score, stray, line_end):
    predictions = TOKENISED.replace("size ", f"size{stray}").replace("\n", line_end)
    assert score(predictions, TOKENISED)["bleu"] == pytest.approx(100)


def test_a_file_with_only_carriage_returns_is_not_scored_as_one_line(score):
    assert score(TOKENISED.replace("\n", "\r"), TOKENISED)["bleu"] == pytest.approx(100)

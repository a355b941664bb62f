"""The filters of a corpus. They read staged keys alone, so a change to one parses nothing again."""

import pyarrow as pa

from pipelines.dataset.database import Database
from pipelines.dataset.natural_language import LanguageGuesser
from pipelines.rejection import Reason
from schemas.errors import SheError
from schemas.settings import DataSettings

FILTER_REASONS = frozenset(
    {
        Reason.TEST,
        Reason.SPECIAL_METHOD,
        Reason.SHORT_SUMMARY,
        Reason.LONG_SUMMARY,
        Reason.SHORT_CODE,
        Reason.LONG_CODE,
        Reason.COMMENT_LANGUAGE,
        Reason.REPOSITORY_LIMIT,
    }
)
_ROWS_AT_ONCE = 100_000
# The corpus of `--exclude-corpus` is never filtered: all of it must stay out.
_CANDIDATES = "entries where reason is null and not excluded"


def _require_room(measure: str, fewest: int, most: int) -> None:
    if most and fewest > most:
        raise SheError(f"data.min_{measure} is {fewest}, which is above data.max_{measure}, {most}. Change either.")


def _reject(database: Database, reason: Reason, condition: str) -> None:
    database.execute(f"insert into filtered select seq, '{reason}' from {_CANDIDATES} and {condition}")


def _reject_other_languages(database: Database, guesser: LanguageGuesser) -> None:
    unwanted: list[int] = []
    for batch in database.sql(f"select seq, summary from {_CANDIDATES}").to_arrow_reader(_ROWS_AT_ONCE):
        unwanted += [row["seq"] for row in batch.to_pylist() if not guesser.is_wanted(row["summary"])]
    database.register("unwanted", pa.table({"seq": pa.array(unwanted, pa.int64())}))
    _reject(database, Reason.COMMENT_LANGUAGE, "seq in (from unwanted)")
    database.unregister("unwanted")


def _limit_repositories(database: Database, most_rows: int) -> None:
    # An id is a hash of the code and its summary, so the choice owes nothing to the order of files.
    # Repeats of an id come last, since they would be dropped as duplicates.
    database.execute(f"""
        insert into filtered
            with numbered as (
                select seq, repo_key, id, row_number() over (partition by repo_key, id order by seq) as repeat
                from {_CANDIDATES}
            )
            select seq, '{Reason.REPOSITORY_LIMIT}' from numbered
            qualify row_number() over (partition by repo_key order by repeat, id) > {most_rows}
    """)


class Filters:
    """Settings that cannot work are refused when this is made, before anything is parsed."""

    def __init__(self, settings: DataSettings) -> None:
        _require_room("summary_words", settings.min_summary_words, settings.max_summary_words)
        _require_room("code_tokens", settings.min_code_tokens, settings.max_code_tokens)
        self._settings = settings
        self._guesser = LanguageGuesser(settings.comment_languages) if settings.comment_languages else None

    def apply(self, database: Database) -> None:
        """Gives an entry the reason of the first filter that it fails. It then takes no part in finding copies."""
        settings = self._settings
        if settings.skip_tests:
            _reject(database, Reason.TEST, "is_test")
        if settings.skip_special:
            _reject(database, Reason.SPECIAL_METHOD, "is_special")
        if settings.min_summary_words:
            _reject(database, Reason.SHORT_SUMMARY, f"summary_words < {settings.min_summary_words}")
        if settings.max_summary_words:
            _reject(database, Reason.LONG_SUMMARY, f"summary_words > {settings.max_summary_words}")
        if settings.min_code_tokens:
            _reject(database, Reason.SHORT_CODE, f"code_tokens < {settings.min_code_tokens}")
        if settings.max_code_tokens:
            _reject(database, Reason.LONG_CODE, f"code_tokens > {settings.max_code_tokens}")
        if self._guesser:
            _reject_other_languages(database, self._guesser)
        if settings.max_rows_per_repo:
            _limit_repositories(database, settings.max_rows_per_repo)

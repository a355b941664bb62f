"""Guesses whether a summary is written in one of the wanted natural languages."""

from collections.abc import Collection

from schemas.errors import SheError


class LanguageGuesser:
    """`wanted` holds two-letter codes of ISO 639-1, such as `en`."""

    def __init__(self, wanted: Collection[str]) -> None:
        # Only a job that filters by language pays for the import and the model.
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
        # The longer codes are mostly close kin of a larger language, and would claim a quarter of Chinese summaries.
        known = sorted({code for code in self._identifier.labels if len(code) == 2})
        self._identifier.set_languages(known)
        self._wanted = {code.lower() for code in wanted}
        unknown = self._wanted.difference(known)
        if unknown:
            raise SheError(
                f"data.comment_languages has the unknown code {min(unknown)}. Choose from {', '.join(known)}."
            )

    def is_wanted(self, summary: str) -> bool:
        language, _ = self._identifier.classify(summary)
        return language in self._wanted

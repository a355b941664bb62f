"""What each reason for rejection means."""

from pipelines.rejection import Reason

_MEANINGS: dict[str, str] = {
    Reason.EXCLUDED: "The file or folder matches a pattern of --exclude.",
    Reason.IGNORED: "Git ignores the file or folder.",
    Reason.VENDORED: "The folder holds others' code, as node_modules or a virtual environment does.",
    Reason.GENERATED: "The file's header or name says that a tool wrote it, or it is minified.",
    Reason.LINK: "It is a symbolic link, and links are never followed.",
    Reason.SUBMODULE: "It is a submodule that is not checked out.",
    Reason.LFS_POINTER: "Git LFS has not fetched the file.",
    Reason.UNREADABLE: "The file or folder could not be opened.",
    Reason.SOURCE_FAILED: "A source in a list could not be fetched, or holds no code.",
    Reason.BINARY: "The file is not text.",
    Reason.UNDECODABLE: "The file is in no encoding that SHE could tell.",
    Reason.NO_GRAMMAR: "The grammar of the file's language is not installed.",
    Reason.PARSER_FAILED: "The parser crashed on the file, or ran out of time or memory.",
    Reason.TOO_LARGE: "The function, or its whole file, is past the limit of size.",
    Reason.TOO_DEEP: "The code is nested past the limit of depth.",
    Reason.SYNTAX_ERROR: "The grammar cannot read the function, or a stretch outside any function.",
    Reason.ANONYMOUS: "The function has no name.",
    Reason.NO_BODY: "The function is abstract, or has only a docstring.",
    Reason.NO_COMMENT: "The function has no comment to learn from.",
    Reason.NO_SUMMARY: "The comment holds only tags or the function's name, or its first sentence is too long.",
    Reason.DIRECTIVE: "The comment only instructs a tool, such as a linter.",
    Reason.LICENCE: "The comment is a licence's notice.",
    Reason.BANNER: "The comment is the title of a section.",
    Reason.COMMENTED_CODE: "The comment is code.",
    Reason.INHERITED: "The comment only points to the one that it inherits.",
    Reason.CROSS_REFERENCE: "The comment only points elsewhere, as “See X” does.",
    Reason.PLACEHOLDER: "The comment is a note such as TODO, or an editor's template.",
    Reason.MACHINE_WRITTEN: "The comment carries the mark of one that SHE wrote.",
    Reason.BAD_ROW: "The table's row cannot be read.",
    Reason.NO_FUNCTION: "The row's code holds no function.",
    Reason.OTHER_LANGUAGE: "The row's language is unknown, or is one that SHE does not read.",
    Reason.NO_MATCHING_CODE: "The original code of this row of NeuralCodeSum was not found.",
    Reason.TEST: "The function is a test, and data.skip_tests is on.",
    Reason.SPECIAL_METHOD: "It is a constructor or a special method, and data.skip_special is on.",
    Reason.SHORT_SUMMARY: "The summary has fewer words than data.min_summary_words.",
    Reason.LONG_SUMMARY: "The summary has more words than data.max_summary_words.",
    Reason.SHORT_CODE: "The function has fewer tokens than data.min_code_tokens.",
    Reason.LONG_CODE: "The function has more tokens than data.max_code_tokens.",
    Reason.COMMENT_LANGUAGE: "The summary is in none of data.comment_languages.",
    Reason.REPOSITORY_LIMIT: "Its repository has more functions than data.max_rows_per_repo.",
    Reason.DUPLICATE: "It has the same tokens as a function that was kept.",
    Reason.NEAR_DUPLICATE: "It differs from a function that was kept only in names and punctuation.",
    Reason.EDITED_COPY: "It shares most of its tokens with a function that was kept.",
    Reason.EXCLUDED_CORPUS: "It is a copy of a function of --exclude-corpus, or lies in one of its repositories.",
    Reason.NO_PLACE: "The function has no safe place for a comment.",
    Reason.WOULD_CHANGE: "Comments would change the file's syntax tree.",
}


def meaning_of(reason: str) -> str:
    """It is empty for a reason that only another release gives."""
    return _MEANINGS.get(reason, "")

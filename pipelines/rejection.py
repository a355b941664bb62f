"""Why a file or a function is left out, and the limits that cause some of it."""

from enum import StrEnum

MAX_FILE_BYTES = 5_000_000
MAX_FUNCTION_BYTES = 200_000
MAX_DEPTH = 500
MAX_PARSE_SECONDS = 10
MAX_PARSE_MEMORY = 1_000_000_000


class Reason(StrEnum):
    # A whole file or folder.
    EXCLUDED = "excluded"
    IGNORED = "gitignored"
    VENDORED = "vendored"
    GENERATED = "generated"
    LINK = "symbolic_link"
    SUBMODULE = "submodule"
    LFS_POINTER = "lfs_pointer"
    UNREADABLE = "unreadable"
    SOURCE_FAILED = "source_failed"
    BINARY = "binary"
    UNDECODABLE = "unknown_encoding"
    NO_GRAMMAR = "grammar_not_installed"
    PARSER_FAILED = "parser_failed"
    # The code of a function.
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    SYNTAX_ERROR = "syntax_error"
    ANONYMOUS = "anonymous"
    NO_BODY = "no_body"
    # Its comment.
    NO_COMMENT = "no_comment"
    NO_SUMMARY = "no_summary"
    DIRECTIVE = "directive"
    LICENCE = "licence"
    BANNER = "banner"
    COMMENTED_CODE = "commented_code"
    INHERITED = "inherited"
    CROSS_REFERENCE = "cross_reference"
    PLACEHOLDER = "placeholder"
    MACHINE_WRITTEN = "machine_written"
    # A row of a corpus.
    BAD_ROW = "bad_row"
    NO_FUNCTION = "no_function"
    OTHER_LANGUAGE = "other_language"
    NO_MATCHING_CODE = "no_matching_code"
    # The filters that the settings turn on.
    TEST = "test"
    SPECIAL_METHOD = "special_method"
    SHORT_SUMMARY = "short_summary"
    LONG_SUMMARY = "long_summary"
    SHORT_CODE = "short_code"
    LONG_CODE = "long_code"
    COMMENT_LANGUAGE = "comment_language"
    REPOSITORY_LIMIT = "repository_limit"
    # Decided over the whole corpus.
    DUPLICATE = "duplicate"
    NEAR_DUPLICATE = "near_duplicate"
    EDITED_COPY = "edited_copy"
    EXCLUDED_CORPUS = "excluded_corpus"
    # When comments are written.
    NO_PLACE = "no_safe_place_for_a_comment"
    WOULD_CHANGE = "comments_would_change_its_syntax_tree"


class Rejected(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason

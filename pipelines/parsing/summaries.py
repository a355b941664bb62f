"""From a raw comment to its summary: the first sentence, without markup, if it describes the function at all."""

from pipelines.languages.markup import PLAIN, Markup
from pipelines.languages.styles import MACHINE_MARK
from pipelines.parsing.cleaning.markers import comment_text
from pipelines.parsing.cleaning.non_summaries import reason_against
from pipelines.parsing.cleaning.paragraphs import READ_CHARACTERS, first_paragraph
from pipelines.parsing.cleaning.plain_text import shielded_text, unshielded
from pipelines.parsing.cleaning.sentences import up_to_sentence_end
from pipelines.rejection import Reason, Rejected


def _visible_text(comment: str, markup: Markup) -> str:
    """The text that the language's documentation tool would show, without the comment's markers."""
    if markup.hidden:
        comment = markup.hidden.sub("", comment)
    text = markup.unescape(comment_text(comment))
    return markup.omitted.sub("", text[:READ_CHARACTERS]) if markup.omitted else text


def _first_sentence_of(text: str, markup: Markup) -> str:
    words = shielded_text(first_paragraph(text), markup).split()
    return unshielded(up_to_sentence_end(" ".join(words)))


def first_sentence(comment: str, markup: Markup = PLAIN) -> str:
    """On one line and without markup, whatever it says. It may be empty."""
    return _first_sentence_of(_visible_text(comment, markup), markup)


def summary_of(comment: str, function_name: str = "", markup: Markup = PLAIN) -> str:
    """The summary, or `Rejected` with the reason why the comment has none."""
    if not comment.strip():
        raise Rejected(Reason.NO_COMMENT)
    if MACHINE_MARK in comment:
        raise Rejected(Reason.MACHINE_WRITTEN)

    text = _visible_text(comment, markup)
    summary = _first_sentence_of(text, markup).removeprefix(f"{function_name} - ")
    reason = reason_against(text, summary, function_name)
    if reason:
        raise Rejected(reason)
    return summary

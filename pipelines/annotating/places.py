"""Where a function's new comment goes in a user's file, and the edit that puts it there."""

from pipelines.annotating.file_text import Edit, FileText
from pipelines.languages.description import Language
from pipelines.languages.rules.comments import Definition, Place
from pipelines.languages.styles import Style
from pipelines.parsing.functions import Function


def place_for(function: Function, file: FileText, language: Language) -> Place | None:
    """None, if a comment cannot go anywhere without disturbing the code."""
    definition = Definition(function.node, function.root, function.name_node)
    place = function.comments.place_for(definition, file.lines, language.style)
    if place is None or not file.is_exact(place.row, place.end):
        return None
    return place


def edit_at(place: Place, summary: str, name: str, style: Style) -> Edit:
    if place.indent is None:
        return Edit(place.row, place.start, place.end, f"{style.one_line(summary, name)} ")
    lines = "".join(f"{place.indent}{line}\n" for line in style.lines(summary, name, place.indent))
    return Edit(place.row, place.start, place.end, f"{place.before}{lines}{place.after}")

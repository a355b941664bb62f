"""Doxygen's XML, for C and C++: every function, where it is defined and where it is declared.

It reads only comments that open with `/**`, `/*!`, `///` or `//!`. It gives them rendered, and joins a declaration's
to the definition's. The preprocessor is off, so that it sees each branch of an `#if`, and no comment is inherited.
A macro among the parameters then keeps it from joining the two. C has no overloads, so there they are joined by name.
A project's Doxyfile, which can name programs to run, is not read. Warnings are its own.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

SETTINGS = """
GENERATE_XML = YES
GENERATE_HTML = NO
GENERATE_LATEX = NO
XML_PROGRAMLISTING = NO
HAVE_DOT = NO
QUIET = YES
EXTRACT_ALL = YES
EXTRACT_PRIVATE = YES
EXTRACT_STATIC = YES
EXTRACT_ANON_NSPACES = YES
ENABLE_PREPROCESSING = NO
INHERIT_DOCS = NO
AUTOLINK_SUPPORT = NO
EXTENSION_MAPPING = tcc=C++
"""
# /project/door.h:12: warning: Found unknown command '\nope'
_WARNING = re.compile(r"^(.+?):\d+: (?:warning|error): (.*)", re.MULTILINE)
_INLINE = {"ref", "computeroutput", "emphasis", "bold", "ulink", "highlight"}
_SECTIONS = {"simplesect", "parameterlist", "xrefsect"}


def rendered(element: ElementTree.Element) -> str:
    """With an empty line between paragraphs, and without the headings that Doxygen adds."""
    if element.tag == "xreftitle":
        return ""
    text = (element.text or "") + "".join(rendered(child) + (child.tail or "") for child in element)
    if element.tag in _INLINE:
        return text
    if element.tag in _SECTIONS or element.tag == "para":
        return f"\n\n{text}\n\n"
    return f" {text} "


def comment_of(member: ElementTree.Element) -> str:
    return (rendered(member.find("briefdescription")) + rendered(member.find("detaileddescription"))).strip()


def report(member: ElementTree.Element, comments_in_headers: dict[str, str]) -> None:
    location = member.find("location").attrib
    comment = comment_of(member)
    if not comment and location["file"].endswith(".c") and member.get("static") == "no":
        comment = comments_in_headers.get(member.findtext("name"), "")
    places = {}
    for file_key, line_key in (("file", "line"), ("declfile", "declline")):
        if file_key in location:
            places[location[file_key], location[line_key]] = False
    if location.get("bodyend", "-1") != "-1":
        places[location["bodyfile"], location["bodystart"]] = True
    for (path, line), has_body in places.items():
        function = {
            "path": os.path.relpath(path),
            "line": int(line),
            "name": member.findtext("name"),
            "body": has_body,
            "comment": comment,
        }
        print(json.dumps(function))


def main() -> None:
    inputs = " ".join(f'"{path}"' for path in sys.stdin.read().splitlines())
    with tempfile.TemporaryDirectory() as scratch:
        settings = f'{SETTINGS}INPUT = {inputs}\nOUTPUT_DIRECTORY = "{scratch}"\n'
        finished = subprocess.run(["doxygen", "-"], input=settings, capture_output=True, text=True, errors="replace")
        if finished.returncode:
            sys.exit(finished.stderr)
        members = []
        for page in sorted(Path(scratch, "xml").glob("*.xml")):
            for member in ElementTree.parse(page).iter("memberdef"):
                if member.get("kind") in ("function", "slot", "signal", "friend") and member.findtext("argsstring"):
                    members.append(member)
    in_headers = [member for member in members if member.find("location").get("file").endswith(".h")]
    comments_in_headers = {member.findtext("name"): comment_of(member) for member in in_headers}
    for member in members:
        report(member, comments_in_headers)
    for path, warning in _WARNING.findall(finished.stderr):
        print(json.dumps({"path": os.path.relpath(path), "warning": warning}))


if __name__ == "__main__":
    main()

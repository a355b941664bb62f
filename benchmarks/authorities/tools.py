"""Each language's authority, and how its driver is run.

A driver starts in the project's folder, reads paths from its input, and prints JSON Lines of three kinds:

    {"path": "a.go", "line": 3, "name": "Add", "body": true, "comment": "Add adds."}
    {"path": "a.go", "warning": "gofmt would change the file"}
    {"path": "a.go", "unseen": [10, 20]}        lines that the tool does not read
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.authorities import texts
from schemas.errors import SheError

DRIVERS = Path(__file__).resolve().parent / "drivers"
_QUIET_DOTNET = {
    "DOTNET_CLI_TELEMETRY_OPTOUT": "true",
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "true",
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
    "DOTNET_NOLOGO": "true",
}


@dataclass(frozen=True)
class Authority:
    language: str
    tool: str
    suffixes: tuple[str, ...]
    driver: str
    # What the driver's path is given to.
    runner: tuple[str, ...] = (sys.executable, "-I")
    # How a comment must open for the tool to read it, where we read plain comments too.
    openers: tuple[str, ...] = ("",)
    lists_every_function: bool = True
    # Whether our comment and the tool's, in that order, are the same one.
    is_same: texts.Comparison = texts.same_words


class Entry(NamedTuple):
    """A function, as either side sees it."""

    path: str
    line: int
    name: str
    body: bool
    comment: str


@dataclass
class Reading:
    """What a tool made of a folder."""

    functions: dict[str, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    unseen: dict[str, list[range]] = field(default_factory=lambda: defaultdict(list))
    # By path and message, since lines move when comments are added.
    warnings: Counter[tuple[str, str]] = field(default_factory=Counter)


def _tsc(language: str, *suffixes: str) -> Authority:
    return Authority(language, "TypeScript", suffixes, "tsc.cjs", ("node",), openers=("/**",))


def _doxygen(language: str, *suffixes: str) -> Authority:
    openers = ("/**", "/*!", "///", "//!")
    return Authority(language, "Doxygen", suffixes, "doxygen.py", openers=openers, is_same=texts.same_as_rendered)


AUTHORITIES = {
    authority.language: authority
    for authority in (
        Authority("python", "ast", (".py", ".pyw"), "python_ast.py", is_same=texts.same_as_literal),
        Authority("java", "javac", (".java",), "Javac.java", ("java",)),
        Authority("go", "go/doc", (".go",), "go_doc.go", ("go", "build")),
        _tsc("javascript", ".js", ".jsx", ".mjs", ".cjs"),
        _tsc("typescript", ".ts", ".tsx", ".mts", ".cts"),
        Authority("rust", "rustdoc", (".rs",), "rustdoc.py", lists_every_function=False),
        _doxygen("c", ".c", ".h"),
        _doxygen("cpp", ".cpp", ".cc", ".cxx", ".hpp", ".hh", ".hxx", ".ipp", ".tcc", ".h"),
        Authority("ruby", "YARD", (".rb", ".rake"), "yard_handlers.rb", ("ruby", "-Eutf-8")),
        Authority("php", "PHP's parser", (".php",), "php_ast.php", ("php",)),
        Authority("csharp", "Roslyn", (".cs",), "roslyn/Roslyn.cs", ("dotnet", "build")),
    )
}


def files_of(folder: Path, authority: Authority) -> list[str]:
    """A header is C++ if the folder has other C++, and otherwise C."""
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    paths = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    has_cpp = any(path.suffix != ".h" and path.suffix in AUTHORITIES["cpp"].suffixes for path in paths)
    suffixes = set(authority.suffixes)
    if authority.language != ("cpp" if has_cpp else "c"):
        suffixes.discard(".h")
    return [path.as_posix() for path in paths if path.suffix in suffixes]


def run(command: list[str], folder: Path | str, given: str = "") -> str:
    """The output of a command that must succeed."""
    if not shutil.which(command[0]):
        raise SheError(f"{command[0]} is not on PATH. Install it, or choose other languages with --language.")
    environment = os.environ | _QUIET_DOTNET
    finished = subprocess.run(command, cwd=folder, env=environment, input=given, capture_output=True, encoding="utf-8")
    if finished.returncode:
        raise SheError(f"{' '.join(command)} failed:\n{finished.stdout[-1000:]}{finished.stderr[-1000:]}")
    return finished.stdout


@cache
def _build_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


@cache
def _command(authority: Authority) -> list[str]:
    """Drivers are built away from the project, whose own settings could steer a build."""
    driver = DRIVERS / authority.driver
    built = _build_folder().name
    if authority.language == "go":
        run([*authority.runner, "-o", "go_doc", str(driver)], built)
        return [f"{built}/go_doc"]
    if authority.language == "csharp":
        shutil.copytree(driver.parent, f"{built}/roslyn")
        run([*authority.runner, "roslyn", "--disable-build-servers", "--output", "bin"], built)
        return ["dotnet", f"{built}/bin/Roslyn.dll"]
    return [*authority.runner, str(driver)]


def _output(folder: Path, authority: Authority, cached: bool) -> str:
    paths = files_of(folder, authority)
    digest = hashlib.sha256((DRIVERS / authority.driver).read_bytes())
    for path in paths:
        digest.update(path.encode() + (folder / path).read_bytes())
    store = folder.with_name(f"{folder.name}.{authority.language}.{digest.hexdigest()[:12]}.jsonl")
    if cached and store.exists():
        return store.read_text(encoding="utf-8")
    output = run(_command(authority), folder, "\n".join(paths) + "\n")
    if cached:
        store.write_text(output, encoding="utf-8")
    return output


def consult(folder: Path, authority: Authority, cached: bool = False) -> Reading:
    """With `cached`, the output is kept beside the folder, and serves until a file or the driver changes."""
    reading = Reading()
    # A tool may list one function on several of its pages.
    listed = set()
    for line in filter(None, _output(folder, authority, cached).split("\n")):
        record = json.loads(line)
        path = record["path"]
        if "warning" in record:
            reading.warnings[path, record["warning"]] += 1
        elif "unseen" in record:
            first, last = record["unseen"]
            reading.unseen[path].append(range(first, last + 1))
        elif line not in listed:
            listed.add(line)
            reading.functions[path].append(Entry(**record))
    return reading

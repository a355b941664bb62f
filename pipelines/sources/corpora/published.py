"""The field's corpora that come as parallel text files, read as they are downloaded."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pipelines.parsing.duplicate_keys import key_of
from pipelines.record import Record
from pipelines.rejection import Reason
from pipelines.sources.corpora.data_files import DataFile
from pipelines.sources.corpora.split_names import split_in
from pipelines.sources.corpora.tables import open_text
from schemas.errors import SheError

# test.token.code, javadoc.original, data_ps.declbodies.train
PUBLISHED_FILE = re.compile(
    r"\.token\.(code|nl)$|^(code|javadoc)\.original$|data_ps\.(declbodies|descriptions|metadata)\."
)

# The spaces inside `> > >`, `> > =` and `< <`
_SPACE_IN_SHIFT = re.compile(r"(?<=>) (?=>)|(?<=> >) (?==)|(?<=<) (?=<)")
# The start of ` DCSP  DCSP return x`
_ESCAPED_INDENT = re.compile(r"( *DCSP)* *")


def _lines(path: Path) -> Iterator[str]:
    try:
        # Some published descriptions hold bytes that are not UTF-8.
        with open_text(DataFile.on_disk(path), errors="replace") as file:
            yield from (line.rstrip("\r\n") for line in file)
    except (OSError, EOFError, zlib.error) as error:
        raise SheError(f"Cannot read {path}: {error}") from error


def _last_filled_line(path: Path) -> int:
    return max((number for number, line in enumerate(_lines(path), 1) if line.strip()), default=0)


def _parallel(*paths: Path) -> Iterator[tuple[str, ...]]:
    """Aligned lines. Blank lines at the end of a file are not rows."""
    counts = [_last_filled_line(path) for path in paths]
    for path, count in zip(paths, counts, strict=True):
        if count != counts[0]:
            raise SheError(f"{paths[0]} has {counts[0]} lines but {path} has {count}. They must match line for line.")
    for _, *row in zip(range(counts[0]), *map(_lines, paths), strict=False):
        if any(map(str.strip, row)):
            yield tuple(row)


def _java(code: str, summary: str, repo: str, split: str) -> Record:
    # Closing generics parse either way, but a shift operator must be whole.
    code = _SPACE_IN_SHIFT.sub("", code)
    return Record(code, comment=summary, reference=summary, language="java", repo=repo, split=split)


def read_tl_codesum(file: Path) -> Iterator[Record]:
    summaries = file.with_suffix(".nl")
    for code_line, summary_line in _parallel(file, summaries):
        code_id, _, code = code_line.partition("\t")
        summary_id, _, summary = summary_line.partition("\t")
        if code_id != summary_id:
            raise SheError(f"{file} has id {code_id[:20]} where {summaries} has {summary_id[:20]}. They must match.")
        yield _java(code, summary, "tl-codesum", split_in(file.name))


def _unescaped(line: str) -> str:
    lines = []
    for text in line.split("DCNL"):
        indent = _ESCAPED_INDENT.match(text)
        assert indent is not None
        rest = text[indent.end() :].replace(" DCSP ", " ").replace(" DCTB ", "\t")
        lines.append("    " * indent[0].count("DCSP") + rest.rstrip())
    return re.sub("DCQ[TS]", "", "\n".join(lines))


def _companion(file: Path, kind: str) -> Path:
    """The file of this kind beside the code, whether or not it is gzipped alike."""
    path = file.with_name(file.name.replace("declbodies", kind))
    other = path.with_suffix("") if path.suffix == ".gz" else path.with_name(f"{path.name}.gz")
    return other if other.exists() and not path.exists() else path


def _repository_and_path(place: str) -> tuple[str, str]:
    """A place reads `github/OWNER/NAME/PATH LINE`."""
    parts = place.rpartition(" ")[0].split("/", 3)
    if len(parts) < 4:
        return "code-docstring-corpus", ""
    _, owner, name, path = parts
    return f"{owner}/{name}", path


def read_docstring_corpus(file: Path) -> Iterator[Record]:
    files = [file, _companion(file, "descriptions")]
    metadata = _companion(file, "metadata")
    if metadata.exists():
        files.append(metadata)
    split = split_in(file.name)
    for code, description, *place in _parallel(*files):
        repo, path = _repository_and_path(place[0] if place else "")
        unquoted = description.strip().removeprefix("'").removesuffix("'")
        comment = _unescaped(unquoted).replace("\\'", "'")
        yield Record(_unescaped(code), comment, language="python", repo=repo, path=path, split=split)


def _neuralcodesum_rows(file: Path) -> Iterator[tuple[str, ...]]:
    return _parallel(file, file.with_name("javadoc.original"))


def read_neuralcodesum_java(file: Path) -> Iterator[Record]:
    for code, summary in _neuralcodesum_rows(file):
        yield _java(re.sub(r"\bSTRING\b", "_STR", code), summary, "tl-codesum", split_in(file.parent.name))


def _letters_and_digits(code: str) -> int:
    return key_of(re.sub(r"[^a-z0-9]+", "", code.lower()))


def join_python_benchmark(files: list[Path], corpus: Iterable[Record]) -> Iterator[Record]:
    """NeuralCodeSum's splits and references, with the parsable code of code-docstring-corpus."""
    wanted = {_letters_and_digits(code) for file in files for code, _ in _neuralcodesum_rows(file)}
    found: dict[int, Record] = {}
    for record in corpus:
        key = _letters_and_digits(record.code)
        if key in wanted:
            found.setdefault(key, record)
    unmatched = Record(repo="neuralcodesum", reason=Reason.NO_MATCHING_CODE)
    for file in files:
        for code, summary in _neuralcodesum_rows(file):
            record = found.get(_letters_and_digits(code), unmatched)
            yield record._replace(reference=summary, split=split_in(file.parent.name))


class Layout(NamedTuple):
    name: str
    # Matches the name of the file of code. Its companions lie beside it.
    pattern: str
    read: Callable[[Path], Iterator[Record]] | None


DOCSTRING_CORPUS = Layout(
    "code-docstring-corpus", r"(repo_split\.)?data_ps\.declbodies\.(train|valid|test)(\.gz)?", read_docstring_corpus
)
NEURALCODESUM_JAVA = Layout("neuralcodesum-java", r"code\.original", read_neuralcodesum_java)
NEURALCODESUM_PYTHON = Layout("neuralcodesum-python", NEURALCODESUM_JAVA.pattern, None)
_LAYOUTS = (Layout("tl-codesum", r".*\.token\.code", read_tl_codesum), DOCSTRING_CORPUS, NEURALCODESUM_JAVA)
READERS = {layout.name: layout.read for layout in _LAYOUTS if layout.read}


def recognise(files: list[Path]) -> dict[Layout, list[Path]]:
    """The files of code of each published layout among `files`."""
    layouts: dict[Layout, list[Path]] = {}
    for file in files:
        if layout := next((each for each in _LAYOUTS if re.fullmatch(each.pattern, file.name)), None):
            is_python = layout is NEURALCODESUM_JAVA and next(_lines(file), "").startswith("def ")
            layouts.setdefault(NEURALCODESUM_PYTHON if is_python else layout, []).append(file)
    if variants := layouts.get(DOCSTRING_CORPUS):
        # The download splits the same functions twice, and a file may lie there both packed and unpacked.
        plain = [file for file in variants if not file.name.startswith("repo_split.")] or variants
        layouts[DOCSTRING_CORPUS] = [
            file for file in plain if file.suffix != ".gz" or file.with_suffix("") not in plain
        ]
    return layouts

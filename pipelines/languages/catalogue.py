"""The languages that SHE reads."""

import os

from pipelines.languages.compiled.c import C
from pipelines.languages.compiled.cpp import CPP
from pipelines.languages.compiled.csharp import CSHARP
from pipelines.languages.compiled.go import GO
from pipelines.languages.compiled.java import JAVA
from pipelines.languages.compiled.kotlin import KOTLIN
from pipelines.languages.compiled.rust import RUST
from pipelines.languages.compiled.scala import SCALA
from pipelines.languages.description import Language
from pipelines.languages.scripting.javascript import JAVASCRIPT
from pipelines.languages.scripting.php import PHP
from pipelines.languages.scripting.python import PYTHON
from pipelines.languages.scripting.ruby import RUBY
from pipelines.languages.scripting.typescript import TSX, TYPESCRIPT
from schemas.errors import SheError

# Of those that share a suffix, the first to claim a file has it.
_DESCRIPTIONS = (PYTHON, JAVA, GO, JAVASCRIPT, TYPESCRIPT, TSX, PHP, RUBY, RUST, CSHARP, C, CPP, KOTLIN, SCALA)
LANGUAGES = {each.name: each for each in _DESCRIPTIONS if each is not TSX}
_BY_SUFFIX = {
    suffix: [other for other in _DESCRIPTIONS if suffix in other.suffixes]
    for each in _DESCRIPTIONS
    for suffix in each.suffixes
}
_ALIASES = {"c#": CSHARP, "c-sharp": CSHARP, "c_sharp": CSHARP, "c++": CPP, "golang": GO}


def languages_of_file(path: str) -> list[Language]:
    """All that a file of this name may be in."""
    return _BY_SUFFIX.get(os.path.splitext(path)[1].lower(), [])


def language_of_file(path: str, content: bytes | None = None) -> Language | None:
    """A `.h` file is C unless its content has something that only C++ has. Without its content it is C++."""
    candidates = languages_of_file(path)
    if not candidates:
        return None
    if content is None:
        return candidates[-1]
    return next((language for language in candidates[:-1] if language.claims(content)), candidates[-1])


def find_language(name: str) -> Language | None:
    name = name.strip().lower()
    return LANGUAGES.get(name) or _ALIASES.get(name) or next(reversed(_BY_SUFFIX.get(f".{name}", [])), None)


def language_named(name: str) -> Language:
    if language := find_language(name):
        return language
    raise SheError(f"Unknown language {name}. Choose from {', '.join(LANGUAGES)}.")

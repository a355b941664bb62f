"""Secrets and personal details in strings and comments become a placeholder, so that no model learns to recite one.

Every pattern starts at a fixed word or at the start of a run, or has a bounded length, so the time is linear. None
takes in a quote or half of an escape, so a redacted string is still a string."""

import base64
import re
import string
from itertools import pairwise

from pipelines.parsing.secret_names import SECRET_WORD, is_blank, is_secret_value, mentions_secret

PLACEHOLDER = "REDACTED"
# No text shorter than `a@b.co` holds anything to redact.
SHORTEST = 6

# Turns each character of a key into `a`, and each that only Django's keys have into `!`. A long run of them is then
# a fixed word, which is much quicker to look for than a pattern.
_KEY_CHARACTERS = (string.ascii_letters + string.digits + "+/_-").encode()
_DJANGO_SYMBOLS = b"!@#$%^&*()="
_KEY_MASK = bytes.maketrans(
    _KEY_CHARACTERS + _DJANGO_SYMBOLS, b"a" * len(_KEY_CHARACTERS) + b"!" * len(_DJANGO_SYMBOLS)
)
_LIKE_KEY = b"a" * 20
_LIKE_DJANGO_KEY = b"a" * 50

# The @ of ann@host, but not that of @param or {@code x}
_AT_INSIDE_WORD = re.compile(r"@(?<=[^\s{]@)")
# redis://:hunter2@host, but not the port in http://host:80/@ann
_URL_PASSWORD = re.compile(
    r"""(?P<before>:(?://|\\/\\/)[^\s/:\["'`\\]{0,128}:)(?!\d+[/?\#])
        (?P<secret>[^\s"'`\\]{1,256})(?=@)""",
    re.VERBOSE,
)
# root:hunter2@tcp(host)/shop, or jdbc:oracle:thin:scott/hunter2@host
_DRIVER_PASSWORD = re.compile(
    r"""(?P<before>:(?=[^\s:]{1,128}@(?:tcp|unix)\()|:(?:thin|oci):\w{1,64}/)(?P<secret>[^\s"'`\\]{1,128})(?=@)"""
)
# ann.lee@mail.example.org, but not git@host.org, icon@2x.png or weights@inputs.sum()
_EMAIL_ADDRESS = re.compile(
    rf"""(?P<before>\\[nrt]|(?<![\w%\\]))(?!git@|{PLACEHOLDER}@)
        (?P<secret>\w[\w.%+-]{{0,63}}@(?!\dx\.)(?:[A-Za-z0-9-]{{1,63}}\.){{1,8}}[A-Za-z]{{2,24}})(?![\w(])""",
    re.VERBOSE | re.ASCII,
)
# /home/ann/notes, /Users/ann, or C:\Users\Ann Lee\notes, but not example.org/home/news
_HOME_PATH = re.compile(
    r"""(?P<before>
            (?:(?<![\w.}])|(?<=\\[nrt])|(?<=-[IL]))(?:/usr|/var|/export|/mnt/[a-z]|/[a-z])?/(?:home|Users)/
          | :(?:\\{1,4}|/)(?:[Uu]sers|Documents\ and\ Settings)(?:\\{1,4}|/)(?!\\)
        )
        (?P<secret>\w[\w.-]{0,63}(?:\ [A-Z]\w{1,32}(?=[\\/]))?)(?<!\.)""",
    re.VERBOSE,
)
# Authorization: Bearer abc.123, or Basic YW5uOmh1bnRlcjI=
_HEADER = re.compile(
    r"(?P<before>(?P<header>authorization\W{1,6})?\b(?P<scheme>basic|bearer|token) +)"
    r"(?P<secret>[\w~+/-]+(?:\.[\w~+/-]+)*=*)",
    re.IGNORECASE | re.ASCII,
)
# password": or key =, without which a line holds none of the four kinds of setting below
_LIKE_SETTING = re.compile(
    r"""(?:pass|pwd|secret|token|credential|authorization|key)[\w-]{0,20}[\\"'\] ]{0,11}[!=:>]|(?:by|password) '"""
)
# "api_key": "hunter2" in JSON, password='hunter2' in an example, or IDENTIFIED BY 'hunter2' in SQL
_QUOTED_SETTING = re.compile(
    rf"""(?P<before>(?P<name>{SECRET_WORD})(?:\\?["'])?\]?\ {{0,8}}(?P<operator>=>|:=|[!=]?==?|:)\ {{0,8}}
            [bru]?(?:\\?["'`]|"")
          | (?:identified\ by|with\ password)\ ')
        (?P<secret>[^\s"'`\\][^\n"'`\\]{{0,255}})(?=\\?["'`])""",
    re.VERBOSE | re.IGNORECASE,
)
# Server=db;Password=two (odd) words;Pooling=true
_CONNECTION_SETTING = re.compile(
    r"""(?P<before>(?:^|;\ ?|(?<=["']))(?P<name>password|pwd)\ ?=\ ?)
        (?P<secret>[^\s;"'`\\][^\n;"'`\\&=]{0,127})(?=;)""",
    re.VERBOSE | re.IGNORECASE,
)
# ?user=ann&password=hunter2, or password: hunter2
_BARE_SETTING = re.compile(
    rf"""(?P<before>(?P<name>{SECRET_WORD})(?P<operator>=|\ ?[=:]\ ?))
        (?P<secret>[^\s"'`\\;&,=<>()\[\]{{}}]{{1,256}}=*)(?<![.:])""",
    re.VERBOSE | re.IGNORECASE,
)
# <password>hunter2</password>
_XML_SETTING = re.compile(
    rf"""(?P<before>(?P<name>{SECRET_WORD})>)(?P<secret>[^\s"'`\\<>]{{1,256}})(?=</)""", re.IGNORECASE
)
# django-insecure-k#2v(8=..., or such a key by itself
_DJANGO_KEY = re.compile(r"""(?<![^\s"'`])(django-insecure-)?[a-z0-9!@#$%^&*()_=+-]{50}(?![^\s"'`.,])""")
# hunter2, but not a word, a number or user.password
_LETTER_BESIDE_DIGIT = re.compile(r"[A-Za-z][-_!@#$]?\d|\d[A-Za-z]")

# 9f86d081884c7d659a2feaa0c55ad015, but also AbstractSingletonProxyFactoryBean
_LONG_RUN = re.compile(r"[A-Za-z0-9+/_-]{20,}={0,2}")
# ghp_..., the start of a GitHub token
_KNOWN_PREFIX = re.compile(r"(AKIA|ASIA)[A-Z0-9]{16}|(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k_live_|AIza|eyJ)")
# 123e4567-e89b-12d3-a456-426614174000
_HEX = re.compile(r"(?=[a-f-]*\d)(?=[\d-]*[a-f])[\da-f-]{32,}", re.IGNORECASE)
# The f8 of utf8To
_NUMBER_AMONG_LETTERS = re.compile(r"[A-Za-z]\d+(?=[A-Za-z])")
# get, HTTP, Status and 2 in getHTTPStatus2
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# The a of cat
_VOWEL = re.compile("[aeiouy]", re.IGNORECASE)
# bcdfg, or xaq
_UNLIKE_A_WORD = re.compile("[^aeiouy]{5}|[jqxz].{0,2}[jqxz]", re.IGNORECASE)


def redact(text: str) -> str:
    """The text with a placeholder for each password, key, e-mail address and owner of a home folder."""
    # Looking for a fixed word is much quicker than any pattern, and rules out nearly all text.
    lowered = text.lower()
    has_address = "@" in text and _AT_INSIDE_WORD.search(text)
    masked = text.encode(errors="replace").translate(_KEY_MASK)
    if _LIKE_DJANGO_KEY in masked.replace(b"!", b"a"):
        text = _DJANGO_KEY.sub(_hide_django_key, text)
    if has_address:
        text = _URL_PASSWORD.sub(_hide, text)
        text = _DRIVER_PASSWORD.sub(_hide, text)
    if "basic " in lowered or "bearer " in lowered or "authorization" in lowered:
        text = _HEADER.sub(_hide_header, text)
    if mentions_secret(lowered) or "identified by" in lowered:
        text = "\n".join(map(_without_settings, text.split("\n")))
    if has_address:
        text = _EMAIL_ADDRESS.sub(_hide, text)
    if "/home/" in text or "users" in lowered or "Documents and" in text:
        text = _HOME_PATH.sub(_hide, text)
    if _LIKE_KEY in masked:
        text = _LONG_RUN.sub(_hide_random_run, text)
    return text


def _without_settings(line: str) -> str:
    if not ("=" in line or ":" in line or "'" in line or "</" in line):
        return line
    if not _LIKE_SETTING.search(line.lower()):
        return line
    line = _QUOTED_SETTING.sub(_hide_quoted_setting, line)
    line = _CONNECTION_SETTING.sub(_hide, line)
    line = _BARE_SETTING.sub(_hide_bare_setting, line)
    return _XML_SETTING.sub(_hide, line)


def _hide(match: re.Match[str]) -> str:
    return match[0] if is_blank(match["secret"]) else match["before"] + PLACEHOLDER


def _hide_quoted_setting(match: re.Match[str]) -> str:
    is_compared = "==" in (match["operator"] or "")
    is_secret = is_secret_value(match["name"] or "password", match["secret"], is_compared)
    return _hide(match) if is_secret else match[0]


def _hide_bare_setting(match: re.Match[str]) -> str:
    value = match["secret"]
    # With spaces or a colon, this is mostly prose, as in `password: the user's password`.
    if match["operator"] != "=" and not _LETTER_BESIDE_DIGIT.search(value):
        return match[0]
    return _hide(match) if is_secret_value(match["name"], value) else match[0]


def _hide_header(match: re.Match[str]) -> str:
    value = match["secret"]
    scheme = match["scheme"].lower()
    if match["header"] and ":" in match["header"]:
        is_secret = is_secret_value("token", value)
    elif scheme == "basic":
        is_secret = _is_encoded_login(value)
    else:
        is_word = value.replace("-", "").isalpha() and value[1:].islower()
        is_secret = scheme == "bearer" and not is_word and is_secret_value("token", value)
    return _hide(match) if is_secret else match[0]


def _is_encoded_login(value: str) -> bool:
    try:
        login = base64.b64decode(value + "==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _hide_django_key(match: re.Match[str]) -> str:
    key = match[0]
    symbols = set(key) & set("!@#$%^&*")
    is_key = match[1] or (len(symbols) >= 2 and len(set(key)) >= 25)
    return PLACEHOLDER if is_key else key


def _hide_random_run(run: re.Match[str]) -> str:
    return PLACEHOLDER if _is_random(run[0]) else run[0]


def _is_random(run: str) -> bool:
    if _KNOWN_PREFIX.match(run) or _HEX.search(run[:200]):
        return True
    numbers = len(_NUMBER_AMONG_LETTERS.findall(run))
    if numbers >= max(5, len(run) / 8):
        return True
    if not numbers and len(run) < 32:  # Too short to tell from a name full of acronyms.
        return False
    pieces = list(_PIECE.finditer(run))
    # Words and paths change case or kind of character every few letters. Random text does so all the time.
    changes = sum(1 for left, right in pairwise(pieces) if left.end() == right.start())
    in_words = sum(len(piece[0]) for piece in pieces if _is_pronounceable(piece[0]))
    return changes >= len(run) / 8 and in_words < 0.55 * len(run)


def _is_pronounceable(piece: str) -> bool:
    return len(piece) > 2 and bool(_VOWEL.search(piece)) and not _UNLIKE_A_WORD.search(piece)

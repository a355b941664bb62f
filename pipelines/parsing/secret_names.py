"""Which names, like `password` or `apiKey`, announce a secret, and which of their values are one."""

import re

from schemas.words import split_words

_KEY_KINDS = ("api", "app", "secret", "access", "private", "signing", "encryption", "account", "auth", "master")
# The end of db_password, authToken or SECRET_KEY_2, but not of password_field, bypass or sort_key
SECRET_WORD = (
    r"(?i:pass(?:word|wd|phrase|code)|pwd|secret|token|credentials?|authorization|secret_key_base"
    rf"|(?:{'|'.join(_KEY_KINDS)})[_-]?key"
    r"|(?:db|[a-z]_|(?-i:[a-z](?=P)))pass|(?<![a-z])pass)"
    r"(?i:[_-]?(?:\d{1,2}|prod|dev|test|value|str|string|hash))?"
)

# The key of api_key, found from its rarer end
_KIND_OF_KEY = re.compile("key(?:" + "|".join(f"(?<={kind}key)|(?<={kind}[_-]key)" for kind in _KEY_KINDS) + ")")
# %s, %(password)s, ${PASSWORD}, {{ password }}, $PASSWORD, <password>, :password, xxxx or ****
_BLANK = re.compile(
    r"%(\(\w+\)|\d\$)?[sdvqr@]|%\w+%|[$#]?\{+ ?[\w.:\[\]]* ?\}+|\$([A-Z_]+|[a-z_]+|\d)|<[\w -]+>|[:@][a-z_]+|[xX]+|\W*"
)
# The \n of "\r\n"
_ESCAPE = re.compile(r"\\[nrt0]")
_NOT_SECRETS = frozenset({"none", "null", "nil", "true", "false", "undefined", "str", "string", "include", "omit"})
_CREDENTIAL_WORDS = frozenset({"access", "admin", "api", "auth", "bearer", "bot", "refresh", "secret", "session"})
_SHORTEST_PASSWORD = 3
_SHORTEST_TOKEN = 6


def mentions_secret(lowered: str) -> bool:
    """A quick test of lower-case text. If it fails, `SECRET_WORD` is not there."""
    return (
        "pass" in lowered
        or "token" in lowered
        or "secret" in lowered
        or "pwd" in lowered
        or "credential" in lowered
        or "authorization" in lowered
        or ("key" in lowered and _KIND_OF_KEY.search(lowered) is not None)
    )


def is_blank(value: str) -> bool:
    """Whether the value only marks the place where a secret will go."""
    return bool(_BLANK.fullmatch(_ESCAPE.sub("", value)))


def is_secret_value(name: str, value: str, is_compared: bool = False) -> bool:
    """Whether a value that is bound to such a name, or compared with it, may be a secret."""
    if len(value) < _SHORTEST_PASSWORD or is_blank(value) or value.lower() in _NOT_SECRETS:
        return False
    name_words = split_words(name)
    # `PASSWORD = "password"` names a field, and "Password: " asks for one.
    if "".join(split_words(value)) in ("".join(name_words), *name_words[-1:]) or value.endswith((" ", ":")):
        return False
    if name_words[-1:] == ["token"] and not _CREDENTIAL_WORDS.intersection(name_words):
        # Lexers have tokens too: short ones, and keywords that they compare with.
        is_keyword = is_compared and value.replace("_", "").isalpha()
        return len(value) >= _SHORTEST_TOKEN and not is_keyword
    return True

"""Credentials leave a URL as it enters, and return only at the moment of the download.

Between the two they wait in this process's memory, where no record and no child process finds them.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

# Carries the URLs from a scheduler to its flow runs, which take it out of their environment as they begin.
VARIABLE = "SHE_PRIVATE_URLS"
# In these, what precedes the @ is part of the address: a login, a container or a bucket. Elsewhere it is often a token.
_SCHEMES_WITH_A_NAME = {"ssh", "abfs", "abfss", "az", "wasb", "wasbs", "oci"}
# https://reader:password@
_USER = re.compile(r"(?P<scheme>[A-Za-z0-9]{0,16})://(?P<user>[^/\s]*)@")
# https://host/code.zip?signature=abc
_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s#'\"]*")
# https://host/my code.zip?signature=abc, where the text is known to be one URL and so a space does not end it.
_QUERY_OF_ONE_URL = re.compile(r"(https?://[^?]* [^?]*)\?[^#]*")

# The whole URLs, by their public forms.
_private_urls: dict[str, str] = {}


def _is_credential(match: re.Match[str]) -> bool:
    has_password = ":" in match["user"].partition("@")[0]
    return has_password or match["scheme"] not in _SCHEMES_WITH_A_NAME


def _without_user(match: re.Match[str]) -> str:
    return f"{match['scheme']}://" if _is_credential(match) else match[0]


def without_credentials(text: str) -> str:
    """The text without the user names, passwords and queries of its URLs."""
    return _QUERY.sub(r"\1", _USER.sub(_without_user, text))


def hide(url: str) -> str:
    """The URL's public form, from which `reveal` gives it back."""
    public = without_credentials(_QUERY_OF_ONE_URL.sub(r"\1", url))
    if public != url:
        _private_urls[public] = url
    return public


def reveal(public: str) -> str:
    """The whole URL that `hide` was given, or `public` itself if nothing was hidden."""
    return _private_urls.get(public, public)


def _secrets_in(url: str) -> list[str]:
    users = [match["user"] for match in _USER.finditer(url) if _is_credential(match)]
    passwords = [user.split(":", 1)[-1] for user in users]
    query = url.partition("?")[2]
    return [secret for secret in [*passwords, query] if secret]


def masked(text: str) -> str:
    """The text without credentials, whether it quotes them in a URL or alone."""
    text = without_credentials(text)
    for url in _private_urls.values():
        for secret in _secrets_in(url):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text


def scrub(message: object) -> str:
    """A library's message on one line, without the credentials that it may quote."""
    return masked(" ".join(str(message).split()))


@contextmanager
def handing_urls_to_children() -> Iterator[None]:
    """Every process that starts in this block gets the credentials, so only flow runs may start in it."""
    os.environ[VARIABLE] = json.dumps(_private_urls)
    try:
        yield
    finally:
        os.environ.pop(VARIABLE, None)


def take_urls_from_parent() -> None:
    """Moves what the parent handed over into memory, so that this process's own children do not inherit it."""
    _private_urls.update(json.loads(os.environ.pop(VARIABLE, "{}")))

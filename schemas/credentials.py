"""Credentials leave a URL as it enters, and return only at the moment of the download.

Between the two they wait in an environment variable, which child processes inherit and no record holds.
"""

import json
import os
import re
from urllib.parse import unquote

VARIABLE = "SHE_PRIVATE_URLS"
# An ssh user name is part of the address. Elsewhere a lone user name is often a token.
_USER = re.compile(r"(?<=://)(?<!ssh://)[^/\s]*@|(?<=ssh://)[^/\s:@]*:[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s#'\"]*")


def _private_urls() -> dict[str, str]:
    urls: dict[str, str] = json.loads(os.environ.get(VARIABLE, "{}"))
    return urls


def without_credentials(text: str) -> str:
    return _QUERY.sub(r"\1", _USER.sub("", text))


def hide(url: str) -> str:
    public = without_credentials(url)
    if public != url:
        os.environ[VARIABLE] = json.dumps(_private_urls() | {public: url})
    return public


def reveal(public: str) -> str:
    return _private_urls().get(public, public)


def scrub(message: object) -> str:
    """A library's message on one line, without the credentials that it may quote."""
    text = without_credentials(" ".join(str(message).split()))
    for url in _private_urls().values():
        secrets = [user[:-1].split(":", 1)[-1] for user in _USER.findall(url)] + url.split("?", 1)[1:]
        for secret in filter(None, secrets):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text

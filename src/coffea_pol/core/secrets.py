"""Removing passwords and tokens. Errors, messages and stored results all pass through `redact`."""

import base64
import hashlib
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

_HIDDEN = "…"
# The parameters of a query that grant access, and change when that is renewed. The short ones are
# those of Azure's shared access signatures.
_CREDENTIAL = re.compile(
    r"auth|token|secret|passw|credential|signature|expires|policy|session|ticket|jwt|hmac"
    r"|(?:api|access)[_-]?key|key-pair|^x-(?:amz|goog)-|^xrd(?:cl)?\.|^(?:key|sig|s[epvrt]|sk\w+|spr)$",
    re.IGNORECASE,
)
# `user:password@`. People also type passwords with a slash in them, which a port never precedes.
_USER = r"(?:[^/\s'\"]*|[^/\s:@]*:(?!\d*/)[^\s'\"]*?)@"
# An address within a text. A Path that is made of an address loses one of its slashes.
_ADDRESS = re.compile(
    rf"(?P<scheme>\b[A-Za-z][A-Za-z0-9+.-]{{1,15}}://|\b(?:https?|roots?):/)(?P<user>{_USER})?"
    r"(?P<place>[^\s'\"?]*)(?:\?(?P<query>[^\s'\"]*=[^\s'\"]*))?"
)
# A text that is known to be one address, and so may hold spaces and quotes.
_WHOLE_ADDRESS = re.compile(
    r"(?P<scheme>[^:]+://)(?P<user>(?:[^/?]*|[^/:@]*:(?!\d*/).*?)@)?(?P<place>[^?]*)\??(?P<query>.*)",
    re.DOTALL,
)
# How libraries quote the headers of a request.
_AUTHORISATION = re.compile(
    r"""(?i)(authorization['"]?\s*[:=,]\s*b?['"]?(?:basic|bearer)\s+|password=['"])[^\s'"]+"""
)
# Shorter texts are hidden only within their address, since they could be a part of any name.
_SHORTEST_ALONE = 12
# The secrets of this process's addresses, in each form in which a library may quote them.
_known_secrets: set[str] = set()


def public_address(address: str) -> str:
    """Give an address without its secrets, and remember those, to hide them wherever they turn up.

    A query may also be what tells two files apart, so the rest of it stays as a hash. A renewed
    token then leaves the result as it was.
    """
    parts = _WHOLE_ADDRESS.fullmatch(address)
    assert parts is not None
    credentials = unquote(parts["user"] or "").removesuffix("@")
    if credentials:
        password = credentials.partition(":")[2]
        _remember(credentials, password)
        # As HTTP's basic authentication sends them.
        for encoding in ("latin-1", "utf-8"):
            _remember(base64.b64encode(credentials.encode(encoding, "replace")).decode())
    for parameter in parts["query"].split("&"):
        name, equals, value = parameter.partition("=")
        if _CREDENTIAL.search(name) or not equals:
            _remember(parameter, value, unquote(value).removeprefix("Bearer "))
    return _without_secrets(parts)


def _remember(*secrets: str) -> None:
    """Have `redact` hide these texts from now on, also with or without percent-encoding."""
    for secret in secrets:
        forms = (secret, unquote(secret), quote(secret, safe=""))
        _known_secrets.update(form for form in forms if len(form) >= _SHORTEST_ALONE)


def _without_secrets(address: re.Match[str]) -> str:
    """Rebuild an address without its user, and with a hash of the query's harmless parameters."""
    harmless = []
    for parameter in (address["query"] or "").split("&"):
        name = parameter.partition("=")[0]
        if parameter and not _CREDENTIAL.search(name):
            harmless.append(parameter)
    public = address["scheme"] + address["place"]
    if not harmless:
        return public
    query_hash = hashlib.sha256("&".join(harmless).encode()).hexdigest()
    return f"{public}?{query_hash[:8]}"


def redact(text: str) -> str:
    """Remove the passwords and tokens from a text."""
    if ":/" in text:
        text = _ADDRESS.sub(_without_secrets, text)
    text = _AUTHORISATION.sub(rf"\1{_HIDDEN}", text)
    # A copy, since another thread may add to the set.
    present = [secret for secret in tuple(_known_secrets) if secret in text]
    # The longest first, since one secret may hold another.
    for secret in sorted(present, key=len, reverse=True):
        text = text.replace(secret, _HIDDEN)
    return text


def redact_all(value: Any) -> Any:
    """Remove the passwords and tokens from every text and key within nested dicts and lists."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, Mapping):
        return {redact_all(key): redact_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(item) for item in value]
    return value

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
# A Path that is made of an address loses one of its slashes.
_ADDRESS = re.compile(
    rf"(?P<scheme>\b[A-Za-z][A-Za-z0-9+.-]{{1,15}}://|\b(?:https?|roots?):/)(?P<user>{_USER})?"
    r"(?P<place>[^\s'\"?]*)(?:\?(?P<query>[^\s'\"]*=[^\s'\"]*))?"
)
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
_known: set[str] = set()


def public_address(address: str) -> str:
    """Give an address without its secrets, and remember those, to hide them wherever they turn up.

    A query may also be what tells two files apart, so the rest of it stays as a hash. A renewed
    token then leaves the result as it was.
    """
    parts = _WHOLE_ADDRESS.fullmatch(address)
    assert parts is not None
    if user := unquote(parts["user"] or "").removesuffix("@"):
        _remember(user, user.partition(":")[2])
        for encoding in ("latin-1", "utf-8"):
            _remember(base64.b64encode(user.encode(encoding, "replace")).decode())
    for parameter in parts["query"].split("&"):
        name, equals, value = parameter.partition("=")
        if _CREDENTIAL.search(name) or not equals:
            _remember(parameter, value, unquote(value).removeprefix("Bearer "))
    return _public(parts)


def _remember(*secrets: str) -> None:
    for secret in secrets:
        forms = secret, unquote(secret), quote(secret, safe="")
        _known.update(form for form in forms if len(form) >= _SHORTEST_ALONE)


def _public(parts: re.Match[str]) -> str:
    parameters = filter(None, (parts["query"] or "").split("&"))
    kept = "&".join(p for p in parameters if not _CREDENTIAL.search(p.partition("=")[0]))
    mark = f"?{hashlib.sha256(kept.encode()).hexdigest()[:8]}" if kept else ""
    return parts["scheme"] + parts["place"] + mark


def redact(text: str) -> str:
    """Remove the passwords and tokens from a text."""
    if ":/" in text:
        text = _ADDRESS.sub(_public, text)
    text = _AUTHORISATION.sub(rf"\1{_HIDDEN}", text)
    present = [secret for secret in tuple(_known) if secret in text]
    for secret in sorted(present, key=len, reverse=True):
        text = text.replace(secret, _HIDDEN)
    return text


def redact_all(value: Any) -> Any:
    """Remove them from every text and key within nested dicts and lists."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, Mapping):
        return {redact_all(key): redact_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(item) for item in value]
    return value

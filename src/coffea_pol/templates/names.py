"""Users' names, where a format allows only identifiers."""

import hashlib
import re

# Words that begin a datacard's own lines, or that Combine gives a meaning.
_RESERVED = re.compile(
    r"r|MH|data_obs|nominal|bin|rate|process|shapes|observation|nuisance|[ijk]max|.*(Up|Down)"
)


def identifier(name: str) -> str:
    """The name itself if that is safe. Distinct names stay distinct."""
    if re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII) and not _RESERVED.fullmatch(name):
        return name
    tidy = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:40]
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{tidy}_{digest}" if tidy[:1].isalpha() else f"x{tidy}_{digest}"

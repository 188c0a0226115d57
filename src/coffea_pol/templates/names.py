"""The names of samples, templates and parameters, also where a format allows only identifiers."""

import hashlib
import re

# The samples of the tables `[signal]` and `[data]`.
SIGNAL = "signal"
DATA = "data"
# Words that begin a datacard's own lines, or that Combine gives a meaning.
_RESERVED = re.compile(
    r"r|MH|data_obs|nominal|bin|rate|process|shapes|observation|nuisance|[ijk]max|.*(Up|Down)"
)


def identifier(name: str) -> str:
    """Return the name itself if that is safe, or else a safe form. Distinct names stay distinct."""
    if re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII) and not _RESERVED.fullmatch(name):
        return name
    tidy = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:40]
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{tidy}_{digest}" if tidy[:1].isalpha() else f"x{tidy}_{digest}"


def strength_name(state: str) -> str:
    """Name the parameter that scales a state in every signal."""
    return "mu_" + state.replace("+", "_")


def norm_name(template: str) -> str:
    """Name the nuisance of the normalisation of a background or of a fixed component."""
    return identifier(f"norm_{template}")


def template_name(component: str, signal: str) -> str:
    """Name one signal's template of a state or of a fixed component."""
    return component if signal == SIGNAL else f"{component} ({signal})"

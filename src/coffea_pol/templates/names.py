"""The names of samples, templates and parameters, also where a format allows only identifiers."""

import hashlib
import re

# The samples of the tables `[signal]` and `[data]`.
SIGNAL = "signal"
DATA = "data"
LUMINOSITY = "luminosity"
PDF_NUISANCE = re.compile(r"pdf_\d|alpha_s")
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


def strength_name(state: str, bin_number: int | None = None) -> str:
    """Name the parameter that scales a state in every signal. Generator-level bins count from 1."""
    suffix = "" if bin_number is None else f"_{bin_number}"
    return "mu_" + state.replace("+", "_") + suffix


def norm_name(template: str) -> str:
    """Name the parameter of the normalisation of a sample or of a fixed component."""
    return identifier(f"norm_{template}")


def qualified(name: str, *qualifiers: str | None) -> str:
    """Add to a name, in brackets, those of the qualifiers that are set."""
    listed = ", ".join(filter(None, qualifiers))
    return f"{name} ({listed})" if listed else name


def template_name(component: str, signal: str, *qualifiers: str | None) -> str:
    """Name one signal's template of a state or of a fixed component."""
    return qualified(component, None if signal == SIGNAL else signal, *qualifiers)

"""Which code this is. Two checkouts can differ and still have one version number."""

import platform
from importlib import metadata

from coffea_pol import __version__
from coffea_pol.core.source_digest import imported_digest

_LIBRARIES = ("awkward", "coffea", "hist", "numba", "numpy", "onnxruntime", "uproot")


def build() -> str:
    """Name the package's version and its source."""
    return f"coffea-pol {__version__} (source {imported_digest()[:10]})"


def versions() -> dict[str, str]:
    """Return the versions of the package, of Python, and of the libraries that decide results."""
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"coffea-pol": __version__, "python": platform.python_version(), **libraries}

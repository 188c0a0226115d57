"""The hash by which a run, a record or a fit is known again."""

import hashlib
import json
from typing import Any


def fingerprint(*facts: Any) -> str:
    """Hash values that JSON can hold."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()

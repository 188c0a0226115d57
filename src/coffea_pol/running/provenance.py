"""What decides a result, as outputs record it and as a fingerprint."""

import hashlib
import json
from typing import Any

from coffea_pol.core.build import build, versions
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.secrets import redact_all
from coffea_pol.running.hooks import NamedHook


def fingerprint(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()


def provenance(processor: AnalysisProcessor) -> dict[str, Any]:
    analysis, hook = processor.analysis, processor.hook
    return {
        "analysis": analysis.name,
        "configuration": redact_all(json.loads(analysis.settings.model_dump_json())),
        **processor.provenance(),
        "hook": {"name": hook.name, "sha256": hook.sha256} if isinstance(hook, NamedHook) else None,
        "versions": versions(),
    }


def method(processor: AnalysisProcessor) -> dict[str, Any]:
    """By content where `provenance` has paths, which differ from one batch job to the next."""
    found = provenance(processor)
    settings = {
        k: v for k, v in found.pop("configuration").items() if k not in ("model", "column_map")
    }
    del found["versions"]
    if isinstance(hook := processor.hook, NamedHook):
        found["hook"] = [hook.function, hook.sha256]
    return {**found, **settings, "package": build()}

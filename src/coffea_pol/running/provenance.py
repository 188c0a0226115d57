"""What decides a result, as outputs record it and as a fingerprint."""

import json
from typing import Any

from coffea_pol.core.build import build, versions
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.secrets import redact_all
from coffea_pol.core.source_digest import outside_digest
from coffea_pol.running.hooks import NamedHook


def provenance(processor: AnalysisProcessor) -> dict[str, Any]:
    """Describe what decides a processor's results, as outputs record it."""
    analysis = processor.analysis
    hook = processor.hook
    outside_source = outside_digest(type(analysis).__module__)
    return {
        "analysis": analysis.name,
        **({"analysis_source": outside_source} if outside_source else {}),
        "configuration": redact_all(json.loads(analysis.settings.model_dump_json())),
        **processor.provenance(),
        "hook": {"name": hook.name, "sha256": hook.sha256} if isinstance(hook, NamedHook) else None,
        "versions": versions(),
    }


def method(processor: AnalysisProcessor) -> dict[str, Any]:
    """Describe the same by content, since paths differ from one batch job to the next."""
    described = provenance(processor)
    configuration = described.pop("configuration")
    settings = {k: v for k, v in configuration.items() if k not in ("model", "column_map")}
    del described["versions"]
    if isinstance(processor.hook, NamedHook):
        described["hook"] = [processor.hook.function, processor.hook.sha256]
    return {**described, **settings, "package": build()}

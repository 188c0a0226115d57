"""Polarisation in ZZ and WZ (`coffea_pol.zz`, `.wz`), and pairing and spin in tt̄ (`.ttbar`)."""

import os
import sys
import warnings

from coffea_pol.core.logs import hide_secrets_in_logs

__version__ = "0.4.0"

# onnxruntime reads this once, when first imported. It is set here because any process that
# uses the package, a remote worker included, runs this file first.
if "onnxruntime" in sys.modules and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
    warnings.warn(
        "onnxruntime was imported before coffea_pol, so its telemetry may be on. "
        "Import coffea_pol first, or set ORT_DISABLE_TELEMETRY=1.",
        stacklevel=2,
    )
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

hide_secrets_in_logs()

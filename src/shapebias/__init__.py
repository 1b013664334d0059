"""shapebias trains image classifiers to rely on shape, following Brochu (2019).

The public interface is the `shapebias` command, the study file and the files under `results/`. In
Python, only the names in `__all__` are public, and every module is internal.
"""

import os
from pkgutil import resolve_name
from typing import Any

# onnxruntime and the Hugging Face hub send usage data unless these are set before their import.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

__version__ = "0.4.0"
# These are imported on first use, because every job imports this file and most need none of them.
_PUBLIC = {
    "Regime": "shapebias.training.regimes.regime:Regime",
    "audit": "shapebias.commands.auditing:audit",
    "load": "shapebias.models.trained:load",
}
__all__ = ["Regime", "__version__", "audit", "load"]


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'shapebias' has no attribute '{name}'")
    return resolve_name(_PUBLIC[name])

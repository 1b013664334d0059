"""shapebias trains image classifiers to rely on shape, following Brochu (2019).

The public interface is the `shapebias` command, the study file and the files under `results/`. In
Python, only the names in `__all__` are public, and every module is internal.
"""

from pkgutil import resolve_name
from typing import Any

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

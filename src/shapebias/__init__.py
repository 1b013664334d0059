"""Make image classifiers lean on shape, after Brochu (2019).

The public interface is the `shapebias` command, the study file and the files under `results/`.
In Python only `__version__` is public; every module is internal.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]

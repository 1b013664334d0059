"""This module lets commands take `--configfile a b` as well as a repeated `--configfile`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

FLAGS = ("--configfile", "--configfiles")


def take_config_files(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split command-line arguments into the config files and all other arguments.

    Files from every `--configfile` flag are kept, whereas Snakemake keeps only the last flag's.
    """
    files, others, wanted, allowed = [], [], False, False
    for word in arguments:
        flag, _, value = word.partition("=")
        if flag in FLAGS:
            files += [value] * bool(value)
            wanted, allowed = not value, True
        elif wanted or (
            allowed and not word.startswith(("-", "results/")) and Path(word).is_file()
        ):
            files.append(word)
            wanted = False
        else:
            others.append(word)
            allowed = False
    return files, others + [FLAGS[0]] * wanted


class WithConfigFiles(TyperCommand):
    """This Typer command class accepts several files after one `--configfile` flag."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        files, others = take_config_files(args)
        return super().parse_args(ctx, [*(f"--configfile={file}" for file in files), *others])

"""How every command treats an option that is given more than once."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from shapebias.common.errors import UserError

FLAGS = ("--configfile", "--configfiles")
OPTION = re.compile(r"(--[\w-]+(?==|$)|-[a-zA-Z])(.*)")  # The groups are its name and its value.
# The other spellings of Snakemake's options that take a value.
SNAKEMAKE_SPELLINGS = {
    "--snakefile": "-s",
    "--cores": "-c",
    "--jobs": "-j",
    "--resources": "--res",
    "--default-resources": "--default-res",
    "--config": "-C",
    "--directory": "-d",
    "--executor": "-e",
    "--forcerun": "-R",
    "--prioritize": "-P",
    "--until": "-U",
    "--omit-from": "-O",
    "--cleanup-metadata": "--cm",
    "--list-changes": "--lc",
    "--quiet": "-q",
    "--latency-wait": "--output-wait -w",
    "--retries": "--restart-times -T",
    "--scheduler-greediness": "--greediness",
    "--jobscript": "--js",
    "--jobname": "--jn",
    "--sdm": "--software-deployment-method --deployment-method --deployment",
    "--apptainer-prefix": "--singularity-prefix",
    "--apptainer-args": "--singularity-args",
}
SNAKEMAKE_NAMES = {
    other: name for name, others in SNAKEMAKE_SPELLINGS.items() for other in others.split()
}


def take_config_files(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split command-line arguments into the config files and all other arguments.

    Files from every `--configfile` flag are kept, whereas Snakemake keeps only the last flag's.
    """
    files, others, wanted, allowed = [], [], False, False
    for word in arguments:
        flag, _, value = word.partition("=")
        if flag in FLAGS:
            if value:
                files.append(value)
            wanted, allowed = not value, True
        elif wanted or (
            allowed and not word.startswith(("-", "results/")) and Path(word).is_file()
        ):
            files.append(word)
            wanted = False
        else:
            others.append(word)
            allowed = False
    if wanted:  # The flag lacks its file, which the command will then report.
        others.append(FLAGS[0])
    return files, others


class Command(TyperCommand):
    """A command that takes `--configfile a b`, and refuses to drop a repeated option's value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if any(FLAGS[0] in parameter.opts for parameter in self.params):
            files, others = take_config_files(args)
            args = [*(f"--configfile={file}" for file in files), *others]
        _, unknown, given = self.make_parser(ctx).parse_args(list(args))
        names = [option.opts[0] for option in given if _has_one_value(option)]
        if ctx.ignore_unknown_options:
            names += _snakemake_options(unknown)
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise UserError(
                f"{repeated[0]} is given more than once, and only the last would count. "
                "Give it once. If it takes several values, put them all after it."
            )
        return super().parse_args(ctx, args)


def _has_one_value(option: Any) -> bool:
    is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
    return not (option.multiple or is_switch)


def _snakemake_options(arguments: Sequence[str]) -> Iterator[str]:
    """Yield the name of each option with a value, except those whose values are all kept."""
    for word, following in pairwise([*arguments, "--end"]):
        if not (match := OPTION.fullmatch(word)):
            continue
        name, value = SNAKEMAKE_NAMES.get(match[1], match[1]), match[2]
        is_switches = not name.startswith("--")  # such as -n or -np
        has_value = value or not OPTION.fullmatch(following)
        if has_value and not is_switches and name not in (*FLAGS, "--profile"):
            yield name

"""Renews the generated parts of docs/reference/. Run it as `python docs/generate.py`.

A part lies between the comments `<!-- generated: NAME -->` and `<!-- end -->`. NAME is `commands`,
`calibration`, or one or more classes of `shapebias.spec.config`, whose keys it lists.
"""

import ast
import inspect
import re
import typing
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer
from pydantic.fields import FieldInfo

from shapebias.cli import app
from shapebias.report.figures.references import references
from shapebias.spec.config.fields import Section

REFERENCE = Path(__file__).parent / "reference"
PART = re.compile(r"(<!-- generated: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    escaped = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in escaped)


def code(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def as_text(help_text: str) -> str:
    """Keep Markdown from taking a word in angle brackets for a tag, outside code spans."""
    return re.sub(r"(`[^`]*`)|<", lambda match: match[1] or "&lt;", help_text)


def sections(base: type[Section] = Section) -> dict[str, type[Section]]:
    """Return the classes that describe a study file, without the copies that variants use."""
    found = {}
    for section in base.__subclasses__():
        if not section.__name__.endswith("Overrides"):
            found |= {section.__name__: section} | sections(section)
    return found


def descriptions(section: type[Section]) -> dict[str, str]:
    """Return the docstring under each field that the class itself declares.

    pydantic could read them too, but it would then parse the source in every job.
    """
    (definition,) = ast.parse(inspect.getsource(section)).body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def choices(annotation: Any) -> Iterator[str]:
    if typing.get_origin(annotation) is typing.Literal:
        yield from typing.get_args(annotation)
    else:
        for argument in typing.get_args(annotation):
            yield from choices(argument)


def as_yaml(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, float):
        return f"{value:.0e}".replace("e-0", "e-") if 0 < value < 0.01 else f"{value:g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def key_row(name: str, field: FieldInfo, description: str) -> list[str]:
    if field.is_required():
        default = "required"
    else:
        default = "" if field.default in (None, (), {}) else f"`{as_yaml(field.default)}`"
    if allowed := code(choices(field.annotation)):
        description += f" Choices: {allowed}."
    return [f"`{field.alias or name}`", default, description]


def keys(class_names: Sequence[str]) -> str:
    rows = [
        key_row(name, section.model_fields[name], description)
        for section in map(sections().__getitem__, class_names)
        for name, description in descriptions(section).items()
    ]
    return table(["Key", "Default", "Meaning"], rows)


def commands() -> str:
    parts = []
    for name, command in typer.main.get_command(app).commands.items():
        context = typer.Context(command)
        shown = [parameter for parameter in command.params if not parameter.hidden]
        arguments = [p.name for p in shown if p.param_type_name == "argument"]
        parts += [
            f"## `{name}`\n",
            f"```sh\n{' '.join(['shapebias', name, *arguments])} [OPTIONS]\n```\n",
            f"{as_text(inspect.cleandoc(command.help))}\n",
        ]
        records = [parameter.get_help_record(context) for parameter in shown]
        if rows := [[f"`{usage}`", as_text(meaning)] for usage, meaning in records]:
            parts.append(table(["Argument", "Meaning"], rows))
    return "\n".join(parts)


def calibration() -> str:
    rows = [
        [
            f"`{row.model}`",
            row.part,
            f"{row.geirhos:.1f}",
            f"{row.shape_bias:.1f} ({row.low:.1f} to {row.high:.1f})",
            row.verdict,
        ]
        for row in references().sort_values("geirhos", kind="stable").itertuples()
    ]
    return table(["Model", "Part", "Geirhos's stimuli", "Our measure", "Verdict"], rows)


def renewed(page: str) -> str:
    def part(match: re.Match[str]) -> str:
        make = {"commands": commands, "calibration": calibration}.get(match[2])
        text = make() if make else keys(match[2].split())
        return f"{match[1]}\n{text}\n{match[3]}"

    return PART.sub(part, page)


if __name__ == "__main__":
    for path in REFERENCE.glob("*.md"):
        path.write_text(renewed(path.read_text(encoding="utf-8")), encoding="utf-8")

"""The `shapebias` command."""

import logging
from functools import partial
from typing import Annotated

import typer

from shapebias import __version__
from shapebias.commands import (
    auditing,
    demo,
    doctor,
    images,
    models,
    overviews,
    starting,
    studies,
    upkeep,
)
from shapebias.commands.arguments import Command
from shapebias.common.errors import exit_on_user_error
from shapebias.common.parallel import collect_garbage_rarely, let_waiting_threads_sleep

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
command = partial(app.command, cls=Command)
command("audit")(auditing.audit_command)
command()(starting.init)
command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(studies.run)
for function in (
    demo.demo,
    overviews.plan,
    overviews.status,
    overviews.tables,
    overviews.cache,
    upkeep.verify,
    upkeep.prune,
    doctor.doctor,
    images.stylize,
    models.predict,
    models.export,
    images.cue_conflict,
    images.train_decoder,
):
    command()(function)


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Find out why an image classifier fails at another site, and train one that works there."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    collect_garbage_rarely()
    let_waiting_threads_sleep()
    log = logging.getLogger("shapebias")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    with exit_on_user_error():
        app(prog_name="shapebias")

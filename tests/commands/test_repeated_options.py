"""No command keeps only the last of a repeated option."""

import shlex

import pytest
import typer.main
import yaml
from snakemake.cli import get_argument_parser

from shapebias.cli import app
from shapebias.common.errors import UserError

COMMANDS = typer.main.get_command(app).commands


@pytest.fixture(autouse=True)
def started(monkeypatch):
    """Return the commands that `run` would have replaced this process with."""
    commands = []
    monkeypatch.setattr("os.execve", lambda _, command, environment: commands.append(command))
    return commands


@pytest.mark.parametrize("name", COMMANDS)
def test_an_option_with_one_value_cannot_be_repeated(cli, name):
    for option in COMMANDS[name].params:
        if option.param_type_name == "option" and not (option.multiple or option.is_flag):
            first, last = (["1"] * option.nargs, ["2"] * option.nargs)
            with pytest.raises(UserError, match=f"{option.opts[0]} .*once"):
                cli(name, option.opts[0], *first, option.opts[-1], *last)


def test_a_switch_cannot_be_both_on_and_off(cli):
    with pytest.raises(UserError, match=r"--bfloat16 .*once"):
        cli("train-decoder", "--bfloat16", "--no-bfloat16")


def test_run_refuses_what_snakemake_would_drop_in_any_spelling(cli):
    actions = [action for action in get_argument_parser()._actions if action.nargs != 0]
    for names in (action.option_strings for action in actions):
        if len(names) > 1 and "--configfile" not in names:
            for other in names:
                with pytest.raises(UserError, match="more than once"):
                    cli("run", names[0], "a", other, "b")
    for words in ("--set-threads a=1 --set-threads=b=2", "-c1 --cores=2"):
        with pytest.raises(UserError, match="more than once"):
            cli("run", *words.split())


def test_run_passes_on_what_may_be_repeated(cli, started):
    words = shlex.split("-n runs -np --profile a --profile b --force --config a=1 b=2 --force")
    cli("run", "--configfile=x", "--configfile=y", *words)
    assert started[0][-len(words) :] == words


def test_init_keeps_every_unlabelled_set_or_refuses(cli, tmp_path):
    for name in ("photos", "a", "b"):
        (tmp_path / name).mkdir()
    words = shlex.split("init study --data photos --unlabelled a --unlabelled b --extra-test a")
    with pytest.raises(UserError, match=r"each is also an --extra-test, unlike \S*/b\."):
        cli(*words)
    cli(*words, "--extra-test", "b")
    written = yaml.safe_load((tmp_path / "study/study.yaml").read_text())
    assert written["datasets"]["photos"]["unlabelled"] == ["a", "b"]

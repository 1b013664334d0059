"""What the Snakemake rules say is what their stages do, and a profile alone decides a request."""

import re
import subprocess

import pytest
from support import ROOT

from shapebias.study.stages import STAGES
from shapebias.study.tasks import Machine

TEXT = "".join(path.read_text() for path in ROOT.glob("workflow/rules/*.smk"))
RULES = dict(re.findall(r"(?m)^(?:rule|checkpoint) (\w+):\n((?:    .*\n)+)", TEXT))


@pytest.mark.parametrize("name", STAGES)
def test_a_rule_has_the_log_threads_and_machine_of_its_stage(name):
    stage, rule = STAGES[name], RULES[name]
    threads = re.search(r"threads: \D*(\d+)", rule)
    assert (int(threads[1]) if threads else 1) == stage.threads
    assert f'"{stage.log_path()}"' in rule
    assert ("gpu=1," in rule) == (stage.machine is Machine.GPU)
    assert ("localrule: True" in rule) == (stage.machine is Machine.LOGIN)


def test_each_input_comes_from_the_rules_that_it_names(study, inputs):
    pets = {"extra_tests": {"other": str(inputs / "photos")}}
    graph = study.change(
        datasets={"pets": pets, "dice": {"render": 30}},
        grid={"datasets": ["pets", "dice"], "regimes": ["base", "dann", "online", "frozen"]},
        styles={"shard_size": 4},
        probes=["separability", "unseen_styles"],
    ).graph()
    assert graph.goals
    assert graph.pilots
    for task in graph.tasks.values():
        for name in task.inputs:
            named = re.search(rf"{name}=made_by\(([^)]*)\)", RULES[task.rule])[1]
            assert {need.rule for need in task.input(name)} <= set(re.findall(r"\w+", named))


@pytest.mark.parametrize(
    ("in_place_of_gpu", "default", "expected"),
    [
        ("gpu: 1", "", {"gpu=1"}),
        ('gres: "gpu:a100:1"', "", {"gres=gpu:a100:1"}),
        ("", "", set()),
        ("", "gpu: 2", {"gpu=2"}),
    ],
)
def test_a_profile_of_0_3_0_asks_for_just_the_gpus_that_it_names(
    study, in_place_of_gpu, default, expected
):
    command = ["git", "show", "3d52eb3:profiles/slurm/config.yaml"]
    text = subprocess.check_output(command, cwd=ROOT, text=True)
    (study.folder / "profile").mkdir()
    text = text.replace("gpu: 1", in_place_of_gpu).replace("# qos: normal", default)
    (study.folder / "profile/config.yaml").write_text(text)
    output = study.snakemake("-n", "--profile=profile")
    for rule in ("style_bank", "stylize", "train", "predict"):
        resources = re.search(rf"rule {rule}:.*?resources: ([^\n]*)", output, re.DOTALL)[1]
        assert {each for each in resources.split(", ") if each.startswith("g")} == expected

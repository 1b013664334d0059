"""These tests check the reasons that `run` gives for training a finished run again."""

import contextlib

import pytest

from shapebias.spec import records
from shapebias.study.repeats import repeat_notes

CLIP = "vit_base_patch32_clip_224.openai"


def with_source(spec, **fields):
    return spec | {"photos": spec["photos"] | {"source": spec["photos"]["source"] | fields}}


@pytest.mark.parametrize(
    ("earlier", "said"),
    [
        (lambda spec: with_source(spec, id="other labels"), "their labels"),
        (lambda spec: with_source(spec, white_level=4095), "were read with `white_level: 4095`"),
        (
            lambda spec: spec | {"model": spec["model"] | {"architecture": CLIP}},
            "trained with QuickGELU",
        ),
        (lambda spec: spec | {"max_epochs": 99}, None),
    ],
)
def test_the_reason_fits_what_has_changed(study, earlier, said):
    graph = study.change(grid={"regimes": ["base"]}, styles={"test": False}).graph()
    (run,) = graph.all_runs
    model = run.spec.model.model_dump() | {"architecture": CLIP.replace("_224", "_quickgelu_224")}
    spec = run.spec.model_dump(mode="json") | {"model": model}
    object.__setattr__(run, "spec", records.spec_of({"spec": spec}))
    with contextlib.chdir(study.folder):
        folder = run.folder.parents[1] / f"{run.spec.setting.label}_old" / run.folder.name
        records.write_record(folder, {"state": records.FINISHED, "spec": earlier(spec)})
        notes = list(repeat_notes(graph))
    assert notes[1:] == ([f"  {folder}"] if said else [])
    assert not said or said in notes[0]

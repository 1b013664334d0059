"""No command overwrites a file that it did not write."""

import pytest
from support import save

from shapebias.common.errors import UserError


def test_stylize_keeps_a_folder_of_masks(cli, inputs, tmp_path):
    save(tmp_path / "in/a.jpg"), save(tmp_path / "in/b.jpg")
    mask = save(tmp_path / "masks/b.png").read_bytes()
    engine = ("--encoder", inputs / "vgg_normalised.pth", "--decoder", inputs / "decoder.pth")
    command = ("stylize", "in", "masks", "--styles", inputs / "paintings", "--size", 32, *engine)
    with pytest.raises(UserError, match=r"masks/b\.png"):
        cli(*command)
    assert [path.read_bytes() for path in (tmp_path / "masks").iterdir()] == [mask]
    cli(*command, "--overwrite")
    assert (tmp_path / "masks/b.png").read_bytes() != mask


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg"])
def test_cue_conflict_replaces_only_its_own_plot(cli, inputs, tmp_path, suffix):
    save(tmp_path / "stimuli/cat/cat1-bear2.png")
    options = ("stimuli", "--plot", f"plot.{suffix}", "--weights")
    for _ in range(2):
        cli("cue-conflict", "resnet18", *options, inputs / "resnet18.pth")
    with pytest.raises(UserError, match="Choose another --plot"):
        cli("cue-conflict", "squeezenet1_1", *options, inputs / "squeezenet1_1.pth")


def test_a_study_does_not_start_among_other_results(study, cli):
    (table := study.folder / "results/tables/summary.csv").parent.mkdir(parents=True)
    table.write_text("mine")
    with pytest.raises(UserError, match="no study has written"):
        cli("tables", cwd=study.folder)
    assert "no study has written" in study.snakemake("--cores=1", fails=True)
    assert table.read_text() == "mine"


def test_the_demo_leaves_a_study_alone(cli, tmp_path):
    (tmp_path / ".shapebias").mkdir()
    started = '{"folder": ".", "program": ["snakemake"], "arguments": ["--configfile=study.yaml"]}'
    (tmp_path / ".shapebias/last_started.json").write_text(started)
    with pytest.raises(UserError, match="holds another study"):
        cli("demo")

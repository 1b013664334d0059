"""These helpers make small seeded inputs, and study folders that tests can run."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
import torchvision
import yaml
from PIL import Image

from shapebias.common.hashing import derive_seed
from shapebias.driver import launch
from shapebias.jobs import __main__ as jobs
from shapebias.report.figures.examples import write_examples
from shapebias.report.pages.datasheet import write_datasheet
from shapebias.report.publish import write_tables
from shapebias.spec.config.fields import merge
from shapebias.spec.config.validation import validate
from shapebias.study.graph import Graph
from shapebias.study.inputs.identify import identify
from shapebias.study.stages import STAGES
from shapebias.study.storage import frozen_files

ROOT = Path(__file__).parents[1]
# These map a layer's index in the published weights to its input and output channels.
VGG_ENCODER = {2: (3, 64), 5: (64, 64), 9: (64, 128), 12: (128, 128), 16: (128, 256)}
VGG_ENCODER |= dict.fromkeys((19, 22, 25), (256, 256)) | {29: (256, 512), 32: (512, 512)}
VGG_DECODER = {1: (512, 256)} | dict.fromkeys((5, 8, 11), (256, 256))
VGG_DECODER |= {14: (256, 128), 18: (128, 128), 21: (128, 64), 25: (64, 64), 28: (64, 3)}


def picture(seed, size=(56, 48), tint=None):
    """Return an image of smooth blotches, unique to the seed. A tint makes its class learnable."""
    random = np.random.default_rng(derive_seed(seed))
    pixels = random.uniform(0, 255 if tint is None else 140, (6, 6, 3))
    if tint is not None:
        pixels[..., tint % 3] += 115
    return Image.fromarray(pixels.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def frames(seed, count):
    """Return video frames that pan over one scene so fast that no two are near-duplicates."""
    scene = picture(("scene", seed), (400, 400))
    return [scene.crop((7 * n, 5 * n, 7 * n + 200, 5 * n + 200)).reduce(4) for n in range(count)]


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or picture((path.parent.name, path.name))).save(path, **options)
    return path


def make_photos(root, classes=("cat", "dog"), count=12):
    for tint, label in enumerate(classes):
        for number in range(count):
            save(root / label / f"{number}.jpg", picture((label, number), tint=tint))
    return root


def make_paintings(root, count=6, size=(64, 72)):
    for number in range(count):
        save(root / f"painting{number}.jpg", picture(("painting", number), size, tint=number))
    return root


def make_vgg(folder):
    """Write random weights for the VGG encoder and decoder, and return their paths.

    The weights preserve the variance, because otherwise every output would be one flat colour.
    """
    generator = torch.Generator().manual_seed(0)

    def layers(plan):
        state = {}
        for index, (inputs, outputs) in plan.items():
            weight = torch.randn(outputs, inputs, 3, 3, generator=generator)
            state[f"{index}.weight"] = weight * (2 / (9 * inputs)) ** 0.5
            state[f"{index}.bias"] = 0.02 * torch.randn(outputs, generator=generator)
        return state

    encoder = {"0.weight": 2 * torch.eye(3).flip(0)[..., None, None], "0.bias": -torch.ones(3)}
    decoder = layers(VGG_DECODER)
    decoder["28.weight"] -= decoder["28.weight"].mean(dim=(1, 2, 3), keepdim=True)
    decoder["28.weight"] *= 0.6
    decoder["28.bias"] += 0.5
    torch.save(encoder | layers(VGG_ENCODER), folder / "vgg_normalised.pth")
    torch.save(decoder, folder / "decoder.pth")
    return folder / "vgg_normalised.pth", folder / "decoder.pth"


def make_weights(folder, architecture):
    torch.manual_seed(0)
    path = folder / f"{architecture}.pth"
    torch.save(torchvision.models.get_model(architecture).state_dict(), path)
    return path


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


class StudyFolder:
    def __init__(self, folder, config):
        self.folder, self.config = folder, config
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "study.yaml").exists():
            self.change()

    @classmethod
    def at(cls, folder):
        return cls(folder, yaml.safe_load((folder / "study.yaml").read_text()))

    def copied_to(self, folder):
        return StudyFolder(shutil.copytree(self.folder, folder, symlinks=True), self.config)

    def change(self, **sections):
        self.config = merge(self.config, sections)
        (self.folder / "study.yaml").write_text(yaml.safe_dump(self.config))
        return self

    def graph(self):
        with contextlib.chdir(self.folder):
            return Graph(identify(validate(self.config)))

    def work(self, goals=lambda graph: graph.goals):
        """Run the study's jobs in this process, so that torch is imported only once.

        The tests in `workflow/` check that these are exactly the jobs that Snakemake runs.
        """
        graph = self.graph()
        with contextlib.chdir(self.folder), mock.patch.dict(os.environ):
            frozen_files.freeze(graph.study)
            while todo := [goal for goal in goals(graph) if not goal.is_done()]:
                _do(todo)
                graph = Graph(graph.study)
        return graph

    def do(self, *tasks):
        """Run these jobs and those that they need, without reading the study file again."""
        with contextlib.chdir(self.folder), mock.patch.dict(os.environ):
            for task in tasks:
                frozen_files.freeze(task.study)
                _do([task])

    def publish(self):
        """Run the study's jobs, and then write its data sheets, example images and tables."""
        graph = self.work()
        with contextlib.chdir(self.folder):
            for dataset in graph.packs:
                write_datasheet(graph, dataset)
            write_examples(graph)
            write_tables(graph)
        return graph

    def jobs_done(self):
        """Return the log file of each costly job that has run."""
        logs = (path.relative_to(self.folder) for path in self.folder.glob("logs/*/**/*.log"))
        return {path for path in logs if path.parts[1] in STAGES}

    def start(self, *arguments, **options):
        command = launch.snakemake_command(["--configfile=study.yaml", *arguments])
        return subprocess.Popen(command, cwd=self.folder, text=True, **options)

    def snakemake(self, *arguments, fails=False):
        process = self.start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate()[0]
        assert bool(process.returncode) == fails, output
        return output

    def jobs(self, *arguments):
        """Return the number of jobs of each rule that a Snakemake dry run lists."""
        return job_counts(self.snakemake("-n", "--cores=2", *arguments))

    def runs(self):
        return sorted(self.folder.glob("results/runs/*/*/*/*/*/run.json"))

    def table(self, name):
        return read_csv(self.folder / "results" / name)


def _do(tasks):
    for task in tasks:
        if not task.is_done():
            _do(task.needs)
            if jobs.main(task.output):
                raise JobFailed(Path(task.log).read_text())


def four_regimes(folder, tiny_config, inputs):
    """Return a study of the paper's four regimes, with two shards and one unreadable image."""
    study = StudyFolder(folder, tiny_config)
    shutil.copytree(inputs / "photos", folder / "photos")
    (folder / "photos/cat/cut.jpg").write_bytes((inputs / "photos/cat/0.jpg").read_bytes()[:-200])
    return study.change(
        datasets={"pets": {"path": "photos"}},
        grid={"regimes": ["base", "stylized", "mixed", "dann"]},
        styles={"shard_size": 13},
    )


class JobFailed(Exception):
    pass


def job_counts(output):
    stats = output.partition("Job stats:")[2].partition("\ntotal")[0]
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", stats, re.M)}


def discs(seed, count=24):
    """Return RGB images in 0..1 of a grainy disc on a grainy ground. Odd ones have larger discs."""
    generator, side = torch.Generator().manual_seed(seed), torch.linspace(-1, 1, 96)
    radii = 0.3 + 0.1 * (torch.arange(count) % 2) + 0.03 * torch.rand(count, generator=generator)
    inside = side[:, None] ** 2 + side**2 < radii.view(-1, 1, 1, 1) ** 2
    return 0.15 + 0.5 * inside + 0.2 * torch.rand(count, 3, 96, 96, generator=generator)

"""The time and disk space of each kind of job, from its images and the size of its network."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from shapebias.data.splits.stratified import SHARES
from shapebias.driver.planning.hardware import Hardware, core_speed, has_bfloat16
from shapebias.spec import paths, records
from shapebias.spec.registry.model_sources import CLIP, DINO
from shapebias.spec.registry.probes import PROBES
from shapebias.spec.registry.regimes import KINDS
from shapebias.spec.specs import HeadSpec, RunSpec, Spec
from shapebias.study.graph import Graph
from shapebias.study.stages.data import Download, FetchWeights, Pack, Render
from shapebias.study.stages.evaluate import FindCauses, LabelCurve, Predict, Probe, ProbeImages
from shapebias.study.stages.style import StyleBank, Stylize
from shapebias.study.stages.train import Embed, Run, Train
from shapebias.study.tasks import Machine, Task


class Network(NamedTuple):
    megabytes: float
    gmac: float  # billions of multiply-adds for one image at 224 px


NETWORKS = {  # by the start of their names
    "resnet18": Network(47, 1.8),
    "resnet34": Network(87, 3.7),
    "resnet50": Network(102, 4.1),
    "squeezenet1_1": Network(5, 1),  # It needs only 0.35, but its narrow layers are slow.
    "densenet121": Network(32, 2.9),
    "efficientnet_b0": Network(21, 1),
    "mobilenetv3_large": Network(22, 0.7),
    DINO: Network(88, 6.1),
    CLIP.replace("_clip_", "_clip_quickgelu_"): Network(605, 4.4),  # with its text encoder
    CLIP: Network(605, 4.4),
    "vgg-encoder": Network(80, 0),
    "vgg-decoder": Network(14, 0),
    "compact-decoder": Network(2, 0),
}
OTHER_NETWORK = Network(100, 4)
ENGINE_GMAC = {"vgg": 22, "compact": 3.5}
CONFLICT_GMAC = 100  # to synthesise one cue conflict, which is never done below 224 px
PROBE_CONDITIONS = 10  # A probe makes this many versions of each image, on average.
CAUSE_PASSES = 1000  # The experiment on one shifted set predicts about so many images.

# Networks reach this share of a core's speed on matrices, and bfloat16 multiplies it.
EFFICIENCY, BFLOAT16_GAIN, GAIN_PER_CORE = 0.9, 2, 0.8
GPU_SPEED = 4400  # GMAC a second. This is a guess for a data-centre GPU.
# These are seconds on a core that computes `USUAL_SPEED` GMAC a second.
USUAL_SPEED, PER_IMAGE, PAGE = 70, 0.0015, 5
START, FORKED_START = 5, 1  # Where there is no GPU, a job is forked with its libraries loaded.


def network(architecture: str) -> Network:
    known = (found for name, found in NETWORKS.items() if architecture.startswith(name))
    return next(known, OTHER_NETWORK)


def _area(size: int) -> float:
    """Return the pixels of an image of this size, as a multiple of those at 224 px."""
    return (size / 224) ** 2


def gmac(architecture: str, size: int) -> float:
    return network(architecture).gmac * _area(size)


@dataclass
class Work:
    files: float = 2
    size: float = 0  # bytes on disk
    seconds: float = 0  # on one core, apart from the start and the networks
    gmac: float = 0
    is_bfloat16: bool = False


def _passes(images: float, gmac_each: float, bytes_each: float = 160) -> Work:
    return Work(5, images * bytes_each, PER_IMAGE * images, images * gmac_each)


def _model_gmac(run: Run) -> float:
    spec, size = run.spec, run.study.size_of(run.cell.regime)
    networks = (
        [each.model for each in spec.backbones] if isinstance(spec, HeadSpec) else [spec.model]
    )
    return sum(gmac(weights.architecture, size) for weights in networks)


def _probe_samples(task: ProbeImages) -> float:
    return min(task.spec.most, SHARES["test"] * task.photos.images.count)


def _trained_images(run: Train, epochs: float | None = None) -> float:
    """Return how many images a job trains on, if its run lasts `epochs` or as long as usual."""
    spec, per_epoch = run.spec, SHARES["train"] * run.photos.images.count
    assert isinstance(spec, RunSpec)
    if not spec.equal_updates:
        per_epoch *= len(KINDS[spec.regime].domains)
    if epochs is None:
        epochs = run.study.config.rows[run.cell.regime].train.expected_epochs
        if spec.max_updates:
            epochs = min(epochs, math.ceil(spec.max_updates * spec.batch_size / per_epoch))
    if spec.unlabelled or spec.labelled:
        per_epoch *= 2
    return max(0, (run.until or epochs) - run.since) * per_epoch


def _training(run: Train) -> Work:
    spec = run.spec
    if not isinstance(spec, RunSpec):
        size = sum(network(each.model.architecture).megabytes for each in spec.backbones)
        return Work(4, size * 1e6, 2)
    # A step costs three forward passes, validation a tenth of one, and an anchor half of one.
    work = _passes(_trained_images(run), (3.6 if spec.anchor else 3.1) * _model_gmac(run))
    # A checkpoint holds the current weights, the best ones, and the optimiser's two moments.
    copies = 0 if run.since else 4 if run.until else 1
    work.size = copies * network(spec.model.architecture).megabytes * 1e6
    work.is_bfloat16 = spec.precision == "bfloat16"
    return work


def work_of(task: Task[Spec]) -> Work:
    match task:
        case Download() | Render():
            seconds = 4 * PER_IMAGE * task.images.count if isinstance(task, Render) else 0
            return Work(task.images.count, task.images.size, seconds)
        case FetchWeights():
            return Work(size=network(task.spec.architecture).megabytes * 1e6)
        case Pack():
            return Work(3, task.images.size, PER_IMAGE * task.images.count)
        case StyleBank():
            count = task.study.paintings.count / task.count
            return _passes(count, ENGINE_GMAC[task.spec.engine] / 2, 4096)
        case Stylize():
            size = task.spec.bank.size
            each = ENGINE_GMAC[task.spec.bank.engine] * _area(size)
            return _passes(task.photos.images.count / task.count, each, 0.6 * size**2)
        case Embed():
            each = gmac(task.spec.model.architecture, task.spec.size)
            return _passes(task.images.images.count, each, 4096)
        case Train():
            return _training(task)
        case Run():
            return _passes(SHARES["val"] * task.photos.images.count, _model_gmac(task))
        case Predict():
            # Validation and training images calibrate the model, and tell what is familiar.
            own = (5 if task.stylized else 3) * SHARES["test"] * task.photos.images.count
            count = own + sum(pack.images.count for pack in task.extra_tests)
            return _passes(count, 0 if task.features else _model_gmac(task.runs[0]))
        case LabelCurve():
            return Work(seconds=4)
        case FindCauses():
            return _passes(CAUSE_PASSES * len(task.shifted), _model_gmac(task.selection.runs[0]))
        case ProbeImages():
            samples, scale = _probe_samples(task), _area(task.spec.size)
            work = _passes(PROBE_CONDITIONS * samples, scale, 1e5 * scale)
            if task.partner:
                work.gmac += samples * CONFLICT_GMAC * max(1, scale)
            if bank := task.spec.bank:
                stylized = samples * PROBES[task.spec.probe].stylizations
                work.gmac += stylized * ENGINE_GMAC[bank.engine] * scale
            return work
        case Probe():
            count = PROBE_CONDITIONS * sum(map(_probe_samples, task.probe_images))
            images = task.selection.photos.images.count
            # A probe of features is fitted and tested on both original and stylized images.
            for most in map(task.study.config.probe_limit, task.feature_probes):
                count += 2 * sum(min(most, SHARES[split] * images) for split in ("train", "test"))
            return _passes(count, _model_gmac(task.selection.runs[0]))
    return Work(1)


class Time(NamedTuple):
    seconds: float
    share: float  # of the hardware that the job holds meanwhile
    basis: str = ""


class Estimator:
    """Estimates how long jobs take on some hardware, from finished runs where there are any."""

    def __init__(self, graph: Graph, hardware: Hardware) -> None:
        self.hardware = hardware
        self._slowness = 1 if hardware.is_cluster else math.sqrt(USUAL_SPEED / core_speed())
        self._start = START if hardware.gpus else FORKED_START * self._slowness
        self._finished: dict[tuple[str, str, int], list[records.Record]] = defaultdict(list)
        for run in (run for run in (*graph.all_runs, *graph.pilots) if isinstance(run, Train)):
            record = run.record()
            if record and self._is_comparable(record):
                self._finished[self._kind(run)].append(record)
        self._gpu = GPU_SPEED, "a guess"
        doctor = records.read_record(paths.CHECKUP)
        if doctor and doctor["device"] != "cpu":
            speed = 3 * gmac(doctor["model"], doctor["size"]) * doctor["images_per_second"]
            self._gpu = speed, f"doctor on {doctor['device']}"

    def _is_comparable(self, record: records.Record) -> bool:
        is_trained = record["state"] == records.FINISHED and record["updates"]
        return is_trained and (record["device"] != "cpu") == bool(self.hardware.gpus)

    @staticmethod
    def _kind(run: Train) -> tuple[str, str, int]:
        return run.cell.dataset, run.cell.model, run.spec.image_size

    def uses_gpu(self, task: Task[Spec]) -> bool:
        return bool(self.hardware.gpus) and task.machine is Machine.GPU

    def script(self, rule: str) -> Time:
        """Return the time of a rule that writes a page or a figure."""
        seconds = PAGE / 2 if rule in ("write_manifest", "draw_examples") else PAGE
        return Time(self._start + seconds * self._slowness, 1 / self.hardware.cores)

    def time(self, task: Task[Spec], threads: int | None = None) -> Time:
        work, cores = work_of(task), min(threads or task.threads, self.hardware.cores)
        share = 1 / self.hardware.gpus if self.uses_gpu(task) else cores / self.hardware.cores
        if isinstance(task, Train) and work.gmac and self._finished[self._kind(task)]:
            known = self._finished[self._kind(task)]
            whole = [record for record in known if not record["spec"]["max_batches"]]
            epochs = statistics.mean(record["epochs"] for record in whole) if whole else None
            known = whole or known
            each = sum(r["seconds"] for r in known) / sum(r["images"] for r in known)
            basis = f"{'finished' if whole else 'pilot'} runs on {known[0]['device']}"
            return Time(self._start + each * _trained_images(task, epochs), share, basis)
        if self.uses_gpu(task):
            return Time(self._start + work.gmac / self._gpu[0], share, self._gpu[1])
        speed = EFFICIENCY * core_speed()
        if work.is_bfloat16 and has_bfloat16():
            speed *= BFLOAT16_GAIN
        on_one_core = work.seconds * self._slowness + work.gmac / speed
        gain = 1 + GAIN_PER_CORE * (cores - 1) ** 0.75
        return Time(self._start + on_one_core / gain, share, "this processor")


def wall_seconds(times: Mapping[Task[Spec], Time]) -> float:
    """Return the time for all jobs: that to share out their work, or their longest chain."""
    ends: dict[Task[Spec], float] = {}

    def end_of(task: Task[Spec]) -> float:
        if task not in ends:
            start = max((end_of(need) for need in task.needs if need in times), default=0)
            ends[task] = start + times[task].seconds
        return ends[task]

    shared_out = sum(time.seconds * time.share for time in times.values())
    return max([shared_out, *map(end_of, times)])

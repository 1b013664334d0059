"""The training loop, which can stop after any step and resume exactly."""

import logging
import math
import time
from collections import Counter
from functools import partial
from pkgutil import resolve_name
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from shapebias.common.errors import Interrupted
from shapebias.common.hardware.devices import channels_last
from shapebias.common.hashing import derive_seed
from shapebias.common.progress import track
from shapebias.data.loading.batches import Batch, Subset
from shapebias.data.loading.loader import ALONE, BatchLoader, Shared
from shapebias.data.transforms.batch_augment import reorient
from shapebias.models.blocks import freeze_stages
from shapebias.models.classifier import Classifier
from shapebias.spec.config.sections import Speed
from shapebias.spec.records import selection_score
from shapebias.spec.registry.optimisation import OPTIMIZERS, SCHEDULES
from shapebias.spec.specs import RunSpec
from shapebias.style.bank import StyleSource
from shapebias.training.averaging import Average
from shapebias.training.checkpoints import Checkpoints
from shapebias.training.cuda_graphs import PLAIN, CudaGraphRunner
from shapebias.training.curves import curves
from shapebias.training.frozen.teacher import Teaching
from shapebias.training.progress import Progress
from shapebias.training.regimes.adapt import AGREEMENT
from shapebias.training.regimes.regime import TrainingRun, regime_class
from shapebias.training.regimes.view_mix import apply_mix
from shapebias.training.regimes.views.shifts import EVEN_MIX
from shapebias.training.schedules import Milestones
from shapebias.training.scores import score
from shapebias.training.stopping import StopRequest

SHOW_SECONDS = 30

log = logging.getLogger(__name__)


class Trainer:
    """Trains one model under one regime, with validation after each epoch and early stopping."""

    def __init__(
        self,
        spec: RunSpec,
        model: Classifier,
        train: Subset,
        val: Subset,
        device: torch.device,
        style_source: StyleSource | None = None,
        speed: Speed | None = None,
        shared: Shared = ALONE,
        teaching: Teaching | None = None,
    ) -> None:
        if spec.max_updates:
            steps = len(train.epoch(spec.seed, 1, spec.batch_size, spec.equal_updates))
            epochs = min(spec.max_epochs, math.ceil(spec.max_updates / steps))
            spec = spec.model_copy(update={"max_epochs": epochs})
        self.speed, self.shared = speed or Speed(), shared
        self.spec, self.model, self.device = spec, model, device
        self.train, self.val = train, val
        channels_last(model, device)
        regime = regime_class(spec.regime)
        torch.manual_seed(derive_seed(spec.seed, "objective"))
        self.regime = regime()
        self.regime.before_training(TrainingRun(spec, model, train, style_source, teaching))
        self.regime.to(device)
        self.average = Average(model) if spec.average_weights else None
        self.frozen = freeze_stages(model, spec.frozen_stages, spec.image_size)
        counts = Counter(example.sample.label for example in train.examples)
        self.class_weights = None
        if spec.class_weights:
            self.class_weights = torch.tensor([1 / counts[c] for c in train.classes], device=device)
        head = [*model.head.parameters(), *self.regime.parameters()]
        backbone = [p for p in model.parameters() if all(p is not other for other in head)]
        optimizer = OPTIMIZERS[spec.optimizer]
        self.optimizer: torch.optim.Optimizer = resolve_name(optimizer.maker)(
            [
                {"params": head, "lr": spec.setting.classifier_rate},
                {"params": backbone, "lr": spec.setting.backbone_rate},
            ],
            weight_decay=spec.setting.weight_decay,
            **optimizer.options,
        )
        schedule = resolve_name(f"shapebias.training.{SCHEDULES[spec.schedule].maker}")
        self.scheduler: Milestones = schedule(self.optimizer, spec)
        self.runner, self.progress = CudaGraphRunner(model, spec.precision), Progress()

    def fit(
        self, checkpoints: Checkpoints, stop: StopRequest, until: int | None = None
    ) -> Progress:
        """Train from the latest checkpoint until the run ends, or pause after epoch `until`."""
        if state := checkpoints.load():
            self._restore(state)
        self.checkpoints, self.until = checkpoints, until or self.spec.max_epochs
        self.clock = self.saved = self.shown = time.monotonic()
        try:
            if self._should_continue():
                self._choose_paths()
            with curves(checkpoints.folder, self.progress.history) as add_to_curves:
                while self._should_continue():
                    self._run_epoch(stop)
                    self.progress.write_history(checkpoints.folder)
                    add_to_curves(self.progress.history[-1])
                    # Save after the first epoch too, so that a lack of disk space shows early.
                    is_due = len(self.progress.history) in (1, self.until) and not self.is_over()
                    self._report_and_save(show=True, save=is_due)
        except Interrupted:
            self._save()
            raise
        finally:
            checkpoints.wait()
        return self.progress

    def _should_continue(self) -> bool:
        return not self.is_over() and len(self.progress.history) < self.until

    def _choose_paths(self) -> None:
        """Choose where to keep the images and whether to use CUDA graphs, and note the reasons."""
        spec, speed, runner = self.spec, self.speed, self.runner
        loader = self.loader = BatchLoader(
            spec, self.train, self.val, self.device, speed.keep_images, self.shared
        )
        if not speed.replay_steps:
            runner.reason = "speed.replay_steps is off"
        elif self.regime.changes_network:
            runner.reason = "the regime changes the network from step to step"
        elif self.device.type == "cpu":
            runner.reason = "it runs on a CPU"
        else:
            (batch,) = loader.training(self.train.epoch(spec.seed, 1, spec.batch_size)[:1], 1)
            self._train_mode()
            runner.try_capture(batch.to(self.device).images, self.checkpoints.folder)
        state = "off" if runner.kind == PLAIN else "on"
        log.info("CUDA graphs are %s, as %s", state, runner.reason)
        paths = {"images": loader.place, "images_because": loader.reason}
        paths |= {"steps": runner.kind, "steps_because": runner.reason}
        self.progress.paths.append({"from_update": self.progress.updates, **paths})
        self.clock = time.monotonic()

    def _report_and_save(self, show: bool = False, save: bool = False) -> None:
        now = time.monotonic()
        self.progress.seconds += now - self.clock
        self.clock = now
        if show or now - self.shown > SHOW_SECONDS:
            self.progress.write_live(self.checkpoints.folder, self.spec, self.steps, self.until)
            self.shown = now
        if save or now - self.saved >= 60 * self.speed.checkpoint_minutes:
            self._save()

    def _train_mode(self) -> None:
        self.model.train()
        self.regime.train()
        for block in self.frozen:
            block.eval()

    def is_over(self) -> bool:
        epochs = len(self.progress.history)
        waited = epochs - self.progress.best_epoch
        return (
            self.progress.diverged or epochs >= self.spec.max_epochs or waited >= self.spec.patience
        )

    def _run_epoch(self, stop: StopRequest) -> None:
        spec, progress = self.spec, self.progress
        epoch = len(progress.history) + 1
        groups = self.train.epoch(spec.seed, epoch, spec.batch_size, spec.equal_updates)
        groups = groups[: spec.max_batches]
        todo, self.steps = groups[progress.step :], len(groups)
        self._train_mode()
        asked = time.monotonic()
        for batch in track(self.loader.training(todo, epoch), len(todo), f"Epoch {epoch}, step"):
            progress.waiting += time.monotonic() - asked
            stop.check()
            torch.manual_seed(derive_seed(spec.seed, "step", epoch, progress.step))
            done = progress.updates / (spec.max_epochs * len(groups))
            self.scheduler.before_step(done)
            batch = batch.to(self.device)
            batch = batch._replace(images=reorient(batch.images, spec.augmentation))
            self._step(self.regime.prepare_batch(batch, done))
            self._report_and_save()
            asked = time.monotonic()
        count = sum(map(len, groups))
        means = {name: total.item() / count for name, total in progress.sums.items()}
        head, backbone = self.optimizer.param_groups
        rates = {"classifier_rate": float(head["lr"]), "backbone_rate": float(backbone["lr"])}
        row = {"epoch": epoch, **means, **self._validate(stop), **rates}
        # Accuracy on the source cannot show how far a student has adapted to the target.
        if AGREEMENT in row and not spec.target_validation:
            row["val_score"] = (selection_score(row)[0] + row[AGREEMENT]) / 2
        self._end_epoch(row)

    def _step(self, batch: Batch) -> None:
        logits, features = self.runner(batch.images)
        loss = cross_entropy(logits, batch.labels, self.class_weights)
        extra, means = self.regime.batch_loss(batch, logits, features)
        self.optimizer.zero_grad()
        (loss + extra).backward()
        self.optimizer.step()
        progress, count = self.progress, len(batch.labels)
        hits, labelled = (logits.argmax(dim=1) == batch.labels).sum(), (batch.labels >= 0).sum()
        totals = {
            "train_loss": count * loss,
            "train_top1": 100 * count * hits.double() / labelled,
            **{name: count * mean for name, mean in means.items()},
        }
        for name, total in totals.items():
            progress.sums[name] = progress.sums.get(name, 0) + total.detach().double()
        progress.step += 1
        progress.updates += 1
        progress.images += count
        if self.average:
            self.average.update(progress.updates)

    def _validate(self, stop: StopRequest) -> dict[str, float]:
        show = self.regime.transform if self.spec.validation_views == "own" else torch.nn.Identity()
        if self.spec.validation_views == "shifted":
            show = partial(apply_mix, EVEN_MIX)
        # A fixed seed gives the same validation views in every epoch and run.
        torch.manual_seed(derive_seed("validation"))
        scores = score(self.kept, self.loader.validation(), self.device, stop.check, show)
        balanced = {"balanced": scores.balanced()} if self.spec.select_by == "balanced" else {}
        return {f"val_{name}": value for name, value in (scores.summary() | balanced).items()}

    @property
    def kept(self) -> Classifier:
        """The model to validate and save."""
        return self.average.model if self.average else self.model

    def _end_epoch(self, row: dict[str, float]) -> None:
        progress = self.progress
        progress.history.append(row)
        progress.step, progress.sums = 0, {}
        best = progress.history[progress.best_epoch - 1]
        if not all(map(math.isfinite, row.values())):
            progress.diverged = True
        elif not progress.best_epoch or selection_score(row) > selection_score(best):
            progress.best_epoch = len(progress.history)
            weights = self.kept.net.state_dict()
            progress.best_weights = {k: v.to("cpu", copy=True) for k, v in weights.items()}
        self.scheduler.after_epoch(selection_score(row)[0])
        log.info(
            "Epoch %d of at most %d: train loss %.3f, validation top-1 %.1f%%",
            *(row["epoch"], self.spec.max_epochs, row["train_loss"], row["val_top1"]),
        )

    def _parts(self) -> dict[str, Any]:
        parts = {"model": self.model, "optimizer": self.optimizer, "objective": self.regime}
        average = {"average": self.average.model} if self.average else {}
        return parts | {"scheduler": self.scheduler.scheduler} | average

    def _save(self) -> None:
        state = {name: part.state_dict() for name, part in self._parts().items()}
        self.checkpoints.start_saving(state | {"progress": vars(self.progress)}, self.device)
        self.saved = time.monotonic()

    def _restore(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            # The current state dict's metadata has the layer versions that some modules need.
            saved = part.state_dict()
            saved.update(state[name])
            part.load_state_dict(saved)
        # Fused Adam needs moments in their parameter's memory layout, which may have changed since.
        for parameter, moments in self.optimizer.state.items():
            for name in moments.keys() - {"step"}:
                moments[name] = torch.empty_like(parameter).copy_(moments[name])
        self.progress = progress = Progress(**state["progress"])
        progress.sums = {name: total.to(self.device) for name, total in progress.sums.items()}
        log.info("Resuming after %d epochs and %d steps", len(progress.history), progress.step)

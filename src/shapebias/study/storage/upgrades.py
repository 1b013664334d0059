"""Show the extra test sets of a study that an earlier release has finished.

Up to release 0.3 those sets were scored by the probe `extra`. Its predictions are copied to where
this release looks for them, under names that only that old study has.
"""

import contextlib
import shutil
from functools import partial
from pathlib import Path

from shapebias.common.files import write_text
from shapebias.common.hashing import digest
from shapebias.spec import records, specs
from shapebias.spec.frozen import STUDY_FORMAT
from shapebias.study.graph import Graph
from shapebias.study.stages.evaluate import Predict, Probe
from shapebias.study.storage.damage import read_if_intact


def copy_extra_tests(graph: Graph) -> None:
    for jobs in graph.cell_jobs if graph.study.first_format < STUDY_FORMAT else ():
        for selection in (t for t in jobs.selections if t.extra_tests and not t.is_done()):
            with contextlib.suppress(OSError):  # The study may be a colleague's, and read-only.
                if probed := _copy_selection(selection):
                    _copy_probes([t for t in jobs.probings if t.selection is selection], probed)


def _copy_probes(tasks: list[Probe], probed: records.Record) -> None:
    for task in tasks:
        if set(task.spec.probes) <= set(map(tuple, probed["spec"]["probes"])):
            files = {n: probed["files"][n] for n, _ in task.spec.probes if n in probed["files"]}
            facts = {"seed": probed["seed"], "files": files, "checks": probed.get("checks", {})}
            task.write_record(facts, [f"../{file}" for file in files.values()])


def _copy_selection(task: Predict) -> records.Record | None:
    """Give a selection its old predictions, and return the record of its old probes."""
    import pandas as pd  # The import is slow, and only an upgrade needs it.

    old = specs.SelectionSpec(**task.spec.model_dump() | {"test_sets": ()}).digest
    folder, probes = task.folder.with_name(old), Path("results/probes", *task.cell)
    record = read_if_intact(folder / records.SELECTION)
    run = task.winner() if record else None
    if not (record and run and record["run"] == run.fingerprint()):
        return None
    wanted = {pack.set: _old_name(task, pack.set) for pack in task.extra_tests}
    stylized = task.stylized and task.stylized.spec.digest
    keys = {name: digest(record["run"], stylized, key)[:16] for name, key in wanted.items()}
    for probed in filter(None, map(read_if_intact, sorted(probes.glob("*/probes.json")))):
        files, has_sets = probed["files"], wanted.items() <= dict(probed["spec"]["probes"]).items()
        is_of_run = files and has_sets and probed["seed"] == run.spec.seed
        if is_of_run and all(key in files[name] for name, key in keys.items()):
            task.folder.mkdir(exist_ok=True)
            names = [Path(shutil.copy(file, task.folder)).name for file in folder.glob("*.csv")]
            read = partial(pd.read_csv, dtype=str, keep_default_na=False)
            table = pd.concat(read(probes / files[name]).assign(test_set=name) for name in wanted)
            text = table.filter(records.PREDICTION_COLUMNS).to_csv(index=False)
            write_text(task.folder / records.EXTRA_TESTS, text)
            facts = {key: record[key] for key in ("winner", "run")}
            task.write_record(facts, [*names, records.EXTRA_TESTS])
            return probed
    return None


def _old_name(task: Predict, test_set: str) -> str:
    """Return the digest that the images of an extra test set had as a probe."""
    study, dataset = task.study, task.cell.dataset
    spec = specs.ProbeImagesSpec(
        probe="extra",
        photos=task.photos.spec,
        split=study.split(dataset),
        size=study.size_of(task.cell.regime),
        most=study.config.probe_images,
        version=study.probe_versions["extra"],
        framing=study.config.train.framing,
    )
    source = study.sets_of(dataset)[test_set].source.model_dump(exclude_defaults=True)
    return digest(spec.model_dump(exclude_defaults=True) | {"source": source})[:16]

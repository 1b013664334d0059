"""Show the extra test sets of a study that an earlier release has finished.

Up to release 0.3 those sets were scored by the probe `extra`. Its predictions are copied to where
this release looks for them, under names that only that old study has.
"""

import contextlib
import shutil
from pathlib import Path

from shapebias.common.files import write_text
from shapebias.common.hashing import digest
from shapebias.spec import records, specs
from shapebias.spec.frozen import STUDY_FORMAT
from shapebias.study.graph import Graph
from shapebias.study.stages.evaluate import Predict
from shapebias.study.storage.damage import read_if_intact


def copy_extra_tests(graph: Graph) -> None:
    for jobs in graph.cell_jobs if graph.study.first_format < STUDY_FORMAT else ():
        for selection in (
            task for task in jobs.selections if task.extra_tests and not task.is_done()
        ):
            with contextlib.suppress(OSError):  # The study may be a colleague's, and read-only.
                old = specs.SelectionSpec(**selection.spec.model_dump() | {"test_sets": ()}).digest
                probed = _copy_selection(selection, old)
                for task in (
                    task for task in jobs.probings if probed and task.selection is selection
                ):
                    assert probed
                    files = {
                        n: probed["files"][n] for n, _ in task.spec.probes if n in probed["files"]
                    }
                    if set(task.spec.probes) <= set(map(tuple, probed["spec"]["probes"])):
                        facts = {
                            "seed": probed["seed"],
                            "files": files,
                            "checks": probed.get("checks", {}),
                        }
                        task.write_record(facts, [f"../{file}" for file in files.values()])


def _copy_selection(task: Predict, old: str) -> records.Record | None:
    """Give a selection its old predictions, and return the record of its old probes."""
    import pandas as pd  # The import is slow, and only an upgrade needs it.

    folder, wanted = (
        task.folder.with_name(old),
        {pack.set: _old_name(task, pack.set) for pack in task.extra_tests},
    )
    record = read_if_intact(folder / records.SELECTION)
    probes = Path("results/probes", *task.cell)
    for probed in filter(None, map(read_if_intact, sorted(probes.glob("*/probes.json")))):
        spec = probed["spec"]
        if record and probed["files"] and wanted.items() <= dict(spec["probes"]).items():
            run = task.winner()
            if not run or (record["run"], probed["seed"]) != (run.fingerprint(), run.spec.seed):
                continue
            stylized = task.stylized and task.stylized.spec.digest
            if not all(
                digest(record["run"], stylized, key)[:16] in probed["files"][n]
                for n, key in wanted.items()
            ):
                continue
            names = [file.name for file in folder.glob("*.csv")]
            task.folder.mkdir(exist_ok=True)
            for name in names:
                shutil.copy(folder / name, task.folder)
            tables = (
                pd.read_csv(probes / probed["files"][n], dtype=str, keep_default_na=False).assign(
                    test_set=n
                )
                for n in wanted
            )
            table = pd.concat(tables).filter(records.PREDICTION_COLUMNS)
            write_text(task.folder / records.EXTRA_TESTS, table.to_csv(index=False))
            task.write_record(
                {key: record[key] for key in ("winner", "run")}, [*names, records.EXTRA_TESTS]
            )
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

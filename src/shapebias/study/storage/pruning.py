"""This module deletes the weights of runs that lost a hyperparameter search, to free disk space.

If such a run later becomes the winner, it is trained again.
"""

from pathlib import Path

from shapebias.common.files import write_json
from shapebias.spec import paths, records
from shapebias.study.graph import Graph
from shapebias.study.stages.evaluate import stored_selections
from shapebias.study.stages.train import Run, Train


def prunable(graph: Graph) -> dict[Run, list[Path]]:
    """Return the weights and checkpoints that can be deleted, for each run that lost a search.

    A hyperparameter search counts only once it has ended and its winner has been tested. Runs that
    belong only to other study files are left alone.
    """
    found: dict[Run, list[Path]] = {}
    for jobs in graph.cell_jobs:
        if jobs.is_settled and all(task.is_done() for task in jobs.selections):
            # This includes the winners of other study files here, whose reports may be in use.
            winners = {record["winner"] for record in stored_selections(*jobs.cell)}
            for run in jobs.tried:
                files = [*run.folder.glob(records.MODEL), *run.folder.glob("checkpoint*.pt")]
                if files and isinstance(run, Train) and run.spec.folder not in winners:
                    found[run] = files
    return found


def prune(run: Run, files: list[Path]) -> None:
    """Delete these files of a run, and leave a note that they were deleted on purpose."""
    note = {"format": records.RECORD_FORMAT, "deleted": [file.name for file in files]}
    write_json(run.folder / records.PRUNED, note)
    for file in files:
        file.unlink()


def pruned_winners(graph: Graph) -> list[Run]:
    """Return the runs whose weights were deleted to save space, but are needed again for testing.

    Such a run lost its hyperparameter search, and became the winner after a later change.
    """
    selections = (task for jobs in graph.cell_jobs for task in jobs.selections)
    waiting = (s for s in selections if not s.is_done() and all(run.is_done() for run in s.runs))
    return [
        run
        for run in filter(None, (selection.winner() for selection in waiting))
        if (run.folder / records.PRUNED).exists() and not (run.folder / records.MODEL).exists()
    ]


def settle_pruned(graph: Graph) -> Graph:
    """Arrange to retrain any run that has become a winner since its weights were deleted.

    Weights are deleted to save space when a run loses its hyperparameter search. If that run wins
    after all, its `run.json` is deleted, so that Snakemake trains it again. The file is restored
    from its spare copy if the run stops being the winner before then. Return the study's updated
    graph of jobs.
    """
    hidden = [marker.parent for marker in paths.RESULTS.glob(f"runs/*/*/*/*/*/{records.PRUNED}")]
    if hidden := [folder for folder in hidden if not (folder / records.RUN).exists()]:
        for folder in hidden:
            if record := records.read_record(folder / records.SPARE):
                records.write_record(folder, record)
        graph = Graph(graph.study)
    for run in (winners := pruned_winners(graph)):
        Path(run.output).unlink()
    return Graph(graph.study) if winners else graph

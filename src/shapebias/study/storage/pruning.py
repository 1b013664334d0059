"""Deleting the weights of runs that lost a search. One that later wins is trained again."""

from pathlib import Path

from shapebias.common.files import write_json
from shapebias.spec import paths, records
from shapebias.study.graph import Graph
from shapebias.study.stages.evaluate import stored_selections
from shapebias.study.stages.train import Run, Train


def prunable(graph: Graph) -> dict[Run, list[Path]]:
    """Return the losers' weights and checkpoints, in each search whose winner has been tested."""
    found: dict[Run, list[Path]] = {}
    for jobs in graph.cell_jobs:
        if jobs.is_settled and all(task.is_done() for task in jobs.selections):
            # This includes the winners of other study files here, whose reports may be in use.
            winners = {record["winner"] for record in stored_selections(jobs.cell)}
            for run in jobs.tried:
                files = [*run.folder.glob(records.MODEL), *run.folder.glob("checkpoint*.pt")]
                if files and isinstance(run, Train) and run.spec.folder not in winners:
                    found[run] = files
    return found


def prune(run: Run, files: list[Path]) -> None:
    note = {"format": records.RECORD_FORMAT, "deleted": [file.name for file in files]}
    write_json(run.folder / records.PRUNED, note)
    for file in files:
        file.unlink()


def pruned_winners(graph: Graph) -> list[Run]:
    """Return the pruned runs that have since become winners, and are needed for testing."""
    selections = (task for jobs in graph.cell_jobs for task in jobs.selections)
    waiting = (s for s in selections if not s.is_done() and all(run.is_done() for run in s.runs))
    return [
        run
        for run in filter(None, (selection.winner() for selection in waiting))
        if (run.folder / records.PRUNED).exists() and not (run.folder / records.MODEL).exists()
    ]


def settle_pruned(graph: Graph) -> Graph:
    """Delete the record of each pruned winner, so that it is trained again, and plan anew.

    The record is restored from its spare copy if the run stops being the winner before then.
    """
    pruned = (marker.parent for marker in paths.RESULTS.glob(f"runs/*/*/*/*/*/{records.PRUNED}"))
    hidden = [folder for folder in pruned if not (folder / records.RUN).exists()]
    for folder in hidden:
        if record := records.read_record(folder / records.SPARE):
            records.write_record(folder, record)
    graph = Graph(graph.study) if hidden else graph
    winners = pruned_winners(graph)
    for run in winners:
        Path(run.output).unlink()
    return Graph(graph.study) if winners else graph

"""This module renders `report.html`, which shows the whole study and links to its result files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from shapebias.report.analysis.left_out import score_notes
from shapebias.report.figures import lettering
from shapebias.report.pages import galleries, probe_sections, rendering
from shapebias.report.results import Results
from shapebias.report.tables import page_tables
from shapebias.report.tables.accuracy_tables import ONE_SEED, provenance_notes
from shapebias.report.text.candidates import Candidates
from shapebias.report.text.citations import cited_in
from shapebias.report.text.labels import cross_validations
from shapebias.report.text.methods import methods
from shapebias.report.text.shifts import Shifts
from shapebias.report.text.shortcuts import shortcut_warnings
from shapebias.report.text.summary import Summary
from shapebias.spec import paths
from shapebias.spec.frozen import architectures_under_test
from shapebias.spec.registry.judges import same_family_warnings
from shapebias.study.graph import Graph
from shapebias.study.inputs.used_paintings import usage_of
from shapebias.study.storage.stamps import is_current


def report_page(graph: Graph, results: Results, summaries: Sequence[Summary]) -> str:
    study = graph.study
    records = [record for o in results.outcomes for record in o.runs.values() if record]
    config = study.config.model_dump(mode="json", exclude_none=True)
    config["datasets"] = {name: config["datasets"][name] for name in study.datasets}
    paragraphs = methods(graph, results, any(summary.choice.gain for summary in summaries))
    return rendering.render(
        "report.html",
        study=study,
        parts=[_part(graph, results, summary) for summary in summaries],
        candidates={name: Candidates(study, results, name) for name in study.datasets},
        overview=page_tables.overview(summaries),
        caveats=list(_caveats(graph, results)),
        paper=results.tables["paper"] if "paper" in study.table_names else None,
        figures={name: _figure(name) for name in ("accuracy", "tradeoff", "learning_curves")},
        examples=is_current(graph, "examples") and _figure("examples"),
        class_key={name: lettering.stand_ins(classes) for name, classes in results.classes.items()},
        probes=list(probe_sections.sections(graph, results.frames["probes"])),
        data_warnings=_data_warnings(results),
        data_files={
            name: _links(Path(p.format(dataset=name)) for p in paths.DATA_FILES.values())
            for name in graph.packs
            if is_current(graph, "manifest", name)
        },
        table_files={name: _links(paths.table_files(name)) for name in study.table_names},
        provenance=provenance_notes(study),
        compute=page_tables.compute(results),
        versions=sorted({f"{n} {v}" for record in records for n, v in record["versions"].items()}),
        config=yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None),
        methods=paragraphs,
        references=cited_in(" ".join(paragraphs)),
    )


def _part(graph: Graph, results: Results, summary: Summary) -> dict[str, Any]:
    """Return the summary, tables and figures that the report shows for one dataset and model."""
    names = summary.dataset, summary.model
    per_class = results.part("per_class", *names)
    return {
        "summary": summary,
        "figure": _figure("/".join(["answer", *names])),
        "accuracies": page_tables.accuracies(summary),
        "differences": page_tables.differences(summary),
        "control": page_tables.framing_control(summary),
        "winners": list(page_tables.winners(summary)),
        "decisions": page_tables.decisions(results.part("search", *names)),
        "disagreements": list(galleries.disagreements(graph, summary.outcomes)),
        "classes": list(page_tables.classes(summary, per_class)),
        "shifts": Shifts(summary),
        "mistakes": {
            summary.title_of(o): dict(galleries.mistakes(graph, o)) for o in summary.main_rows
        },
        "heat_maps": {
            summary.title_of(o): list(galleries.study_heat_maps(graph, o))
            for o in summary.main_rows
        },
        "label_curve": _figure(f"label_curve/{summary.dataset}"),
        "cross_validation": list(cross_validations(summary)),
        "confusion": _figure("/".join(["confusion", *names])),
    }


def _links(files: Iterable[Path]) -> dict[str, str]:
    """Map the name of each file that exists to its path relative to the results folder."""
    return {f.name: f.relative_to(paths.RESULTS).as_posix() for f in files if f.exists()}


def _figure(name: str) -> dict[str, Any] | None:
    """Return a saved figure's embedded image and download links, or None if it does not exist.

    Figures in different folders can have the same file name, so each link's name has the folders.
    """
    png, *_ = files = paths.figure_files(name)
    if not png.exists():
        return None
    links = {
        f"{name.replace('/', '-')}{Path(n).suffix}": place for n, place in _links(files).items()
    }
    return {"uri": rendering.data_uri(png.read_bytes(), "png"), "files": links}


def _caveats(graph: Graph, results: Results) -> Iterator[str]:
    """Yield the warnings about the whole study that appear in the report's summary."""
    study = graph.study
    if not results.is_complete:
        yield "The study has not finished. Missing and provisional results are marked."
    every = {
        **study.datasets,
        **({"the paintings": study.paintings} if study.has_paintings else {}),
    }
    if synthetic := [name for name, images in every.items() if images.source.kind == "rendered"]:
        yield (
            f"Some images are synthetic ({', '.join(synthetic)}), so this study is not a "
            "reproduction of the paper (Brochu, 2019)."
        )
    if (paintings := graph.bank and usage_of(graph.bank)) and paintings.rejected:
        yield f"{paintings} ({paintings.reasons})."
    if (results.frames["paper"].not_comparable != "").any():
        yield "This is not a reproduction. 'Comparison with the paper' lists what differs."
    if (results.frames["summary"].seeds == 1).any():
        yield ONE_SEED
    if study.judge:
        yield from same_family_warnings(
            architectures_under_test(study.config, study.models.values(), study.given),
            [net.spec.architecture for net in (study.judge, study.partner) if net],
        )
    if study.given:
        yield (
            f"Trained elsewhere: {', '.join(study.given)}. Such a model is not scored on its known "
            "training images: those of its shapebias run, or else those marked `train`. If it was "
            "trained on other test images, its accuracy is inflated. "
            "data/<dataset>/manifest.csv lists the test images."
        )
    for outcome in results.outcomes:
        if outcome.history_problem:
            yield f"{outcome.history_problem}, so its learning curve is left out."
        given = outcome.winner and (outcome.runs[outcome.winner] or {}).get("given")
        yield from (f"{outcome.cell.regime}: {line}" for line in (given or {}).get("warnings", ()))
        if given and given["near_chance"]:
            yield (
                f"{outcome.cell.regime} is near chance on {outcome.cell.dataset}. These images "
                "may be unlike its training data, or it may be fed wrongly. "
                f"{'. '.join(given['inputs'])}."
            )
    for name, table in results.images.items():
        yield from score_notes(name, table, asked_for=False)
    shown_notes = " ".join(results.notes)
    found = _data_warnings(results).items()
    shown_notes += " ".join(w for facts in results.facts.values() for w in shortcut_warnings(facts))
    if warned := [name for name, lines in found if any(line not in shown_notes for line in lines)]:
        yield f"The data sheet has warnings on {', '.join(warned)}. See the section 'Data'."


def _data_warnings(results: Results) -> dict[str, list[str]]:
    missing = ["This dataset's data sheet is missing."]
    return {name: facts.get("warnings", missing) for name, facts in results.facts.items()}

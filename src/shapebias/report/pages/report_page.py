"""This module renders `report.html`, which shows the whole study and links to its result files."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from matplotlib.figure import Figure

from shapebias.report.analysis.answer import Answer
from shapebias.report.analysis.left_out import leak_notes, left_out_notes
from shapebias.report.figures import lettering
from shapebias.report.pages import confidence_section, galleries, probe_sections, rendering
from shapebias.report.results import Results
from shapebias.report.tables import metric_tables, page_tables
from shapebias.report.tables.accuracy_tables import provenance_notes
from shapebias.report.tables.answer_tables import candidates
from shapebias.report.text import answer_text
from shapebias.report.text.caveats import caveats
from shapebias.report.text.folds import TAKE_AWAY, about_folds
from shapebias.report.text.labels import cross_validations
from shapebias.report.text.methods import Methods
from shapebias.report.text.shifts import Shifts
from shapebias.report.text.shortcuts import shortcut_warnings
from shapebias.report.text.summary import Summary
from shapebias.spec import paths
from shapebias.study.graph import Graph
from shapebias.study.storage.stamps import is_current


def report_page(
    graph: Graph,
    results: Results,
    summaries: Sequence[Summary],
    figures: Mapping[str, Figure],
    methods: Methods,
) -> str:
    """Return the page. `figures` holds those that have just been saved, by name."""
    study, shown = graph.study, {name: _figure(name, figure) for name, figure in figures.items()}
    records = [record for o in results.outcomes for record in o.runs.values() if record]
    config = study.config.model_dump(mode="json", exclude_none=True)
    config["datasets"] = {name: config["datasets"][name] for name in study.datasets}
    stated = list(dict.fromkeys(caveats(graph, results)))
    return rendering.render(
        "report.html",
        study=study,
        answers=[_first_screen(results, answer) for answer in results.answers.values()],
        overview=results.tables["answer"],
        parts=[_part(graph, results, summary) for summary in summaries],
        rule=answer_text.RULE if len(results.outcomes) > len(results.answers) else "",
        caveats=stated,
        once=_once(stated),
        paper=results.tables["paper"] if "paper" in study.table_names else None,
        figures=shown,
        examples=is_current(graph, "examples") and _figure("examples"),
        class_key={name: lettering.stand_ins(classes) for name, classes in results.classes.items()},
        confidence=list(confidence_section.sections(results)),
        probes=list(probe_sections.sections(graph, results.frames["probes"])),
        data_warnings={name: _data_warnings(results, name) for name in results.facts},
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
        methods=methods,
        methods_files=_links(paths.METHODS),
    )


def _once(stated: Iterable[str]) -> Callable[[Iterable[str]], list[str]]:
    """Return a filter that lets each note through only the first time that the page has it."""
    seen = set(stated)

    def new(notes: Iterable[str]) -> list[str]:
        found = [note for note in notes if note not in seen]
        seen.update(found)
        return found

    return new


def _first_screen(results: Results, answer: Answer) -> dict[str, Any]:
    return {
        "answer": answer,
        "trained": answer_text.what_was_trained(answer),
        "verdict": answer_text.verdict(answer),
        "evidence": " ".join(answer_text.evidence(answer)),
        "good_enough": answer_text.good_enough(answer),
        "command": answer_text.command(answer),
        "take_away": about_folds(results.study, TAKE_AWAY),
        "candidates": candidates(answer, results.frames["summary"]),
        "leaks": leak_notes(answer.dataset, results.images[answer.dataset]),
    }


def _part(graph: Graph, results: Results, summary: Summary) -> dict[str, Any]:
    """Return the summary, tables and figures that the report shows for one dataset and model."""
    names = summary.dataset, summary.model
    per_class, metrics = results.part("per_class", *names), results.part("metrics", *names)
    return {
        "summary": summary,
        "place": "/".join(names),  # Its figures are saved under this name.
        "accuracies": page_tables.accuracies(summary),
        "differences": page_tables.differences(summary),
        "metrics": metric_tables.overall_table(graph.study, metrics, ["test_set", "regime"]),
        "class_metrics": metric_tables.class_table(graph.study, metrics, ["test_set", "regime"]),
        "control": page_tables.framing_control(summary),
        "winners": list(page_tables.winners(summary)),
        "decisions": page_tables.decisions(results.part("search", *names)),
        "disagreements": list(galleries.disagreements(graph, summary.outcomes)),
        "classes": list(page_tables.classes(summary, per_class)),
        "shifts": Shifts(summary, results),
        "mistakes": {
            summary.title_of(o): dict(galleries.mistakes(graph, o)) for o in summary.main_rows
        },
        "heat_maps": {
            summary.title_of(o): list(galleries.study_heat_maps(graph, o))
            for o in summary.main_rows
        },
        "cross_validation": list(cross_validations(summary)),
    }


def _links(files: Iterable[Path]) -> dict[str, str]:
    """Map the name of each file that exists to its path relative to the results folder."""
    return {f.name: f.relative_to(paths.RESULTS).as_posix() for f in files if f.exists()}


def _figure(name: str, figure: Figure | None = None) -> dict[str, Any]:
    """Return a saved figure's embedded panels, and links that name it with its folders."""
    png, *_ = files = paths.figure_files(name)
    links = {
        f"{name.replace('/', '-')}{Path(n).suffix}": place for n, place in _links(files).items()
    }
    return {"panels": rendering.panels_of(png, figure) if png.exists() else [], "files": links}


def _data_warnings(results: Results, dataset: str) -> list[str]:
    """Return the data sheet's warnings, without those that the page has elsewhere."""
    facts, table = results.facts[dataset], results.images[dataset]
    elsewhere = {
        *shortcut_warnings(facts),
        *facts.get("leaks", ()),
        *left_out_notes(dataset, table),
    }
    lines = facts.get("warnings", ["This dataset's data sheet is missing."])
    return [line for line in lines if line not in elsewhere]

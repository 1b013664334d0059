"""`report.html`, which shows the whole study and links to its result files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from PIL import Image

from shapebias.data.io.images import encode
from shapebias.evaluation.probes.cues.verdict import Limit, verdict_of
from shapebias.evaluation.probes.probe import probe_named
from shapebias.report.analysis.answer import Answer
from shapebias.report.analysis.dataset_facts import shortcut_warnings
from shapebias.report.analysis.left_out import leak_notes, left_out_notes
from shapebias.report.analysis.outcomes import CELL
from shapebias.report.figures.charts import DPI, Box, stand_ins
from shapebias.report.figures.references import references_figure
from shapebias.report.pages import galleries, rendering
from shapebias.report.results import Part, Results
from shapebias.report.tables import metric_tables, page_tables
from shapebias.report.tables.answer_tables import candidates
from shapebias.report.tables.probe_tables import probes_table
from shapebias.report.text import answer_text, shifts
from shapebias.report.text.caveats import caveats
from shapebias.report.text.methods import Methods
from shapebias.report.text.rows import model_title, provenance_notes, row_titles
from shapebias.report.text.wording import TAKE_AWAY, claim
from shapebias.spec import paths
from shapebias.spec.registry.probes import CUES, KINDS
from shapebias.spec.registry.tables import TABLES
from shapebias.study.storage.stamps import is_current

CSS_DPI = 96


def report_page(results: Results, figures: Mapping[str, list[Box]], methods: Methods) -> str:
    """Return the page. `figures` gives the panels of each saved figure, by its name."""
    graph, study, answers = results.graph, results.study, results.answers.values()
    config = study.config.model_dump(mode="json", exclude_none=True)
    config["datasets"] = {name: config["datasets"][name] for name in study.datasets}
    stated = list(dict.fromkeys(caveats(results)))
    return rendering.render(
        "report.html",
        study=study,
        answers=[_first_screen(results, answer) for answer in answers],
        overview=results.table("answer"),
        parts=list(map(_part, results.parts())),
        rule=answer_text.RULE if len(results.outcomes) > len(answers) else "",
        caveats=stated,
        once=_once(stated),
        further_tables={name: results.table(name) for name in TABLES if TABLES[name].caption},
        paper=results.table("paper") if "paper" in study.table_names else None,
        figures={name: _figure(name, boxes) for name, boxes in figures.items()},
        examples=is_current(graph, "examples") and _figure("examples", []),
        class_key={name: stand_ins(classes) for name, classes in results.classes.items()},
        confidence=list(_confidence(results)),
        probes=list(_probes(results)),
        data_warnings={name: _data_warnings(results, name) for name in results.facts},
        data_files={
            name: _links(Path(p.format(dataset=name)) for p in paths.DATA_FILES.values())
            for name in graph.packs
            if is_current(graph, "manifest", name)
        },
        table_files={name: _links(paths.table_files(name)) for name in study.table_names},
        provenance=provenance_notes(study),
        compute=page_tables.compute(results),
        versions=sorted({f"{n} {v}" for r in results.records for n, v in r["versions"].items()}),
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
        "take_away": TAKE_AWAY.format(folds=results.study.config.folds),
        "candidates": candidates(answer, results.frame("summary")),
        "leaks": leak_notes(answer.dataset, answer.table),
    }


def _part(part: Part) -> dict[str, Any]:
    graph, metrics, keys = part.results.graph, part.frame("metrics"), ["test_set", "regime"]
    main = {row_titles(part.study)[outcome.cell.regime]: outcome for outcome in part.main_rows}
    config = part.study.config
    key = f"probe_images_for.{CUES}" if CUES in config.probe_images_for else "probe_images"
    limit = Limit(f"`{key}`", config.probe_limit(CUES))
    cues = {t: verdict_of(o.probes[CUES], limit) for t, o in main.items() if CUES in o.probes}
    return vars(part) | {
        "shortcut": shifts.shortcut(part),
        "shifts": list(shifts.sections(part)),
        "cross_validation": list(shifts.cross_validations(part)),
        "cues": {claim(verdict.name, title): verdict.reason for title, verdict in cues.items()},
        "accuracies": page_tables.accuracies(part),
        "differences": page_tables.differences(part),
        "metrics": metric_tables.overall_table(part.study, metrics, keys),
        "class_metrics": metric_tables.class_table(part.study, metrics, keys),
        "control": page_tables.framing_control(part),
        "heat_maps": {title: list(galleries.heat_maps_of(graph, o)) for title, o in main.items()},
        "mistakes": {title: dict(galleries.mistakes(graph, o)) for title, o in main.items()},
        "disagreements": list(galleries.disagreements(graph, part.outcomes)),
        "classes": list(page_tables.classes(part)),
        "winners": list(page_tables.winners(part)),
        "decisions": page_tables.decisions(part),
    }


def _confidence(results: Results) -> Iterator[dict[str, Any]]:
    frame = results.frame("confidence")
    for answer in results.answers.values():
        if answer.best and answer.calibration:
            is_own = (frame[[*CELL, "seed"]] == [*answer.best.cell, answer.seed]).all(axis=1)
            table = metric_tables.confidence_table(frame[is_own], answer.test_sets)
            model, command = model_title(answer.best), answer_text.command(answer)
            yield {"answer": answer, "model": model, "table": table, "command": command}


def _probes(results: Results) -> Iterator[dict[str, Any]]:
    study, parts = results.study, list(results.parts())
    used = set(study.config.probes).union(*results.graph.probe_images.values())
    for name in (name for name in KINDS if name in used):
        probe, tables, biases = probe_named(name), {}, {}
        for part in parts:
            frame = part.frame("probes")
            frame = frame[frame.probe.isna() | (frame.probe == name)]
            table = probes_table(study, frame, probe.caption)
            if table.rows:
                tables[part.title] = table.only(range(2, len(table.header)))
            prefix = f"{part.title}: " if len(parts) > 1 else ""
            for row in frame[frame.measure == "shape_bias"].dropna(subset="value").itertuples():
                biases[prefix + row_titles(study)[row.regime]] = row.value, row.low, row.high
        has_figure = probe.has_references and biases
        yield {
            "name": name,
            "title": probe.title or name,
            "explanation": probe.explanation,
            "tables": tables,
            "examples": list(galleries.probe_examples(results.graph, name)),
            "references": rendering.figure_uri(references_figure(biases)) if has_figure else None,
        }


def _links(files: Iterable[Path]) -> dict[str, str]:
    """Map the name of each file that exists to its path relative to the results folder."""
    return {f.name: f.relative_to(paths.RESULTS).as_posix() for f in files if f.exists()}


def _figure(name: str, boxes: list[Box]) -> dict[str, Any]:
    """Return a saved figure's embedded panels, and links that name it with its folders."""
    png, *_ = files = paths.figure_files(name)
    links = {name.replace("/", "-") + Path(n).suffix: place for n, place in _links(files).items()}
    return {"panels": list(_panels(png, boxes)) if png.exists() else [], "files": links}


def _panels(png: Path, boxes: list[Box]) -> Iterator[tuple[str, int]]:
    """Cut a figure into pieces that can wrap on a narrow screen. Yield each URI and CSS width."""
    whole = Image.open(png).convert("RGB")
    for piece in [whole.crop(box) for box in boxes] or [whole]:
        data = encode(piece, "png", compress_level=6)
        yield rendering.data_uri(data, "png"), piece.width * CSS_DPI // DPI


def _data_warnings(results: Results, dataset: str) -> list[str]:
    """Return the data sheet's warnings, without those that the page has elsewhere."""
    facts, left_out = results.facts[dataset], left_out_notes(dataset, results.images[dataset])
    elsewhere = {*shortcut_warnings(facts), *facts.get("leaks", ()), *left_out}
    lines = facts.get("warnings", ["This dataset's data sheet is missing."])
    return [line for line in lines if line not in elsewhere]

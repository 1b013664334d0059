"""The limits of a study's results, which the report states in one place."""

from collections.abc import Iterator

from shapebias.report.analysis.left_out import left_out_notes
from shapebias.report.results import Results
from shapebias.report.text import answer_text
from shapebias.report.text.wording import FIRST_FOLD_ONLY, ONE_SEED
from shapebias.spec.frozen import architectures_under_test
from shapebias.spec.registry.judges import same_family_warnings
from shapebias.spec.registry.probes import CUES
from shapebias.study.inputs.used_paintings import usage_of


def caveats(results: Results) -> Iterator[str]:
    graph, study = results.graph, results.study
    for name, answer in results.answers.items():
        prefix = f"{name}: " if len(results.answers) > 1 else ""
        yield from (prefix + line for line in answer_text.warnings(answer))
        yield from left_out_notes(name, results.images[name], asked_for=False)
    if study.config.folds:
        yield FIRST_FOLD_ONLY.format(folds=study.config.folds)
    images = study.datasets | ({"the paintings": study.paintings} if study.has_paintings else {})
    if synthetic := [name for name, own in images.items() if own.source.kind == "rendered"]:
        yield f"Some images are synthetic: {', '.join(synthetic)}."
    paintings = graph.bank and usage_of(graph.bank)
    if paintings and paintings.rejected:
        yield f"{paintings} ({paintings.reasons})."
    if (results.frame("summary").seeds == 1).any() and not study.fold:
        yield ONE_SEED
    if CUES not in study.config.probes:
        yield "Shape bias was not measured. To measure it, add `probes: [cues]` to the study file."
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
            "`data/<dataset>/manifest.csv` lists the test images."
        )
    for outcome in results.outcomes:
        if outcome.history_problem:
            yield f"{outcome.history_problem}, so its learning curve is left out."
        given = outcome.best_record.get("given", {})
        yield from (f"{outcome.cell.regime}: {line}" for line in given.get("warnings", ()))
        if given.get("near_chance"):
            yield (
                f"{outcome.cell.regime} is near chance on {outcome.cell.dataset}. These images "
                "may be unlike its training data, or it may be fed wrongly. "
                f"{'. '.join(given['inputs'])}."
            )

"""The tables of the report's first screen: the candidates, and each dataset's answer."""

import pandas as pd

from shapebias.report.analysis.answer import Answer
from shapebias.report.analysis.outcomes import FINAL, PROVISIONAL, Outcome
from shapebias.report.results import Results
from shapebias.report.tables.accuracy_tables import marked, p_text
from shapebias.report.tables.formats import ColouredText, Table, with_interval
from shapebias.report.text import answer_text
from shapebias.report.text.rows import model_title, row_names, target_images

CHOSEN, GOOD = "chosen", "good"


def candidates(answer: Answer, summary: pd.DataFrame) -> Table:
    """Return every model of a dataset, with the test sets that decide the answer first."""
    study, costs = answer.study, summary.set_index(["dataset", "model", "regime"])
    sets = list(dict.fromkeys([*answer.targets, *answer.test_sets]))
    rows: list[list[str]] = []
    for outcome in answer.outcomes:
        cost, (_, model, regime) = costs.loc[outcome.cell], outcome.cell
        targets = target_images(study, answer.dataset, outcome.spec)
        detail = f"{model}; {targets}" if targets else model
        if not outcome.row.is_fitted:
            if model != study.config.grid.models[0]:
                continue  # It is repeated beside each model of the grid.
            detail = "trained elsewhere"
        tone = CHOSEN if outcome is answer.chosen else ""
        title = ColouredText(row_names(study)[regime], tone, detail)
        size = "" if pd.isna(cost.megabytes) else f"{cost.megabytes:,.0f} MB"
        scores = [_accuracy(answer, outcome, name) for name in sets]
        rows.append([title, *scores, size, _duration(cost.training_minutes)])
    header, guesses = ["Model"], ["Always the largest class"]
    for name in sets:
        # A given model may be scored on fewer images than the others.
        known = filter(None, (answer.score(outcome, name) for outcome in answer.outcomes))
        score = max(known, key=lambda score: score.images, default=None)
        words = answer.test_sets[name]
        words = words.removesuffix(" images").capitalize() if name in study.domains else words
        header.append(ColouredText(words, "", f"{score.images:,} images" if score else ""))
        guesses.append(f"{score.guessing:.1f}" if score else "")
    notes = [
        "Top-1 accuracy in percent, with 95% intervals. ✓ is good enough.",
        "A class is named, with its recall, where it is far below the rest.",
        "Training is one run, with any frozen features.",
    ]
    return Table("", [*header, "Size", "Training"], [*rows, [*guesses, "", ""]], notes, 1)


def _accuracy(answer: Answer, outcome: Outcome, test_set: str) -> str:
    if not (score := answer.score(outcome, test_set)):
        return "no result" if outcome.state in (FINAL, PROVISIONAL) else outcome.state
    text, tone, detail = marked(with_interval(*score[:3]), outcome.state), "", ""
    is_target = test_set in answer.targets
    if is_target and answer.is_good_enough(outcome, test_set):
        text, tone = f"✓ {text}", GOOD
    if score.is_weak or (is_target and answer.lacks_recall(score)):
        detail = f"{score.weakest}: {score.recall:.0f}% of {score.class_images:,}"
    return ColouredText(text, tone, detail)


def _duration(minutes: float) -> str:
    if pd.isna(minutes):
        return ""
    return f"{60 * minutes:.0f} s" if minutes < 2 else f"{minutes:,.0f} min"


def answer_table(results: Results) -> Table:
    """Return each dataset's verdict, with the chosen model's corrected gain if it has one."""
    rows, notes = [], []
    for answer in results.answers.values():
        least = f"{answer.good_enough:g}%" if answer.best else ""
        if answer.wanted.recall:
            least += f", recall {answer.wanted.recall:g}%"
        verdict, gain = answer_text.verdict(answer), ["", ""]
        if not answer.is_complete:
            verdict += f" ({PROVISIONAL})"
        if answer.gain and answer.base:
            value, low, high = answer.gain.in_percent().values()
            gain = [with_interval(value, low, high, "+"), p_text(answer.gain.p)]
            notes = [
                f"The gain over {model_title(answer.base)} is in points of top-1 accuracy, "
                "averaged over the test sets that decide. It and its 95% interval are corrected "
                "for selection bias, unlike the other tables. Its p value is not corrected."
            ]
        rows.append([answer.dataset, verdict, least, *gain])
    header = ["Dataset", "Answer", "Good enough", "Gain", "p"]
    table = Table("The model to use for each dataset.", header, rows, notes, 2)
    return table if notes else table.only(range(3))

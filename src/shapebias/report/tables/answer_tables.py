"""The tables of the report's first screen: the candidates, and each dataset's answer."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from shapebias.report.analysis.answer import Answer
from shapebias.report.analysis.frames import frame_of
from shapebias.report.analysis.left_out import score_notes
from shapebias.report.analysis.outcomes import FINAL, PROVISIONAL, Outcome
from shapebias.report.tables.accuracy_tables import interval, p_text
from shapebias.report.tables.formats import ColouredText, Table
from shapebias.report.text import answer_text
from shapebias.report.text.rows import model_title, row_names, target_images
from shapebias.report.text.wording import capitalised

CHOSEN, GOOD = "chosen", "good"


def candidates(answer: Answer, summary: pd.DataFrame) -> Table:
    """Return every model of a dataset, with the test sets that decide the answer first."""
    study, costs = answer.study, summary.set_index(["dataset", "model", "regime"])
    sets = list(dict.fromkeys([*answer.targets, *answer.test_sets]))
    rows: list[list[str]] = []
    for outcome in answer.outcomes:
        cost, regime = costs.loc[outcome.cell], outcome.cell.regime
        details = [outcome.cell.model, target_images(study, outcome)]
        if not outcome.row.is_fitted:
            if outcome.cell.model != study.config.grid.models[0]:
                continue  # It is repeated beside each model of the grid.
            details = ["trained elsewhere"]
        tone = CHOSEN if outcome is answer.chosen else ""
        rows.append(
            [
                ColouredText(row_names(study)[regime], tone, "; ".join(filter(None, details))),
                *(_accuracy(answer, outcome, name) for name in sets),
                "" if pd.isna(cost.megabytes) else f"{cost.megabytes:,.0f} MB",
                _duration(cost.training_minutes),
            ]
        )
    header, guesses = ["Model"], ["Always the largest class"]
    for name in sets:
        # A given model may be scored on fewer images than the others.
        scores = filter(None, (answer.score(outcome, name) for outcome in answer.outcomes))
        score = max(scores, key=lambda score: score.images, default=None)
        title = answer.test_sets[name]
        title = capitalised(title.removesuffix(" images")) if name in study.domains else title
        header.append(ColouredText(title, "", f"{score.images:,} images" if score else ""))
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
    text, tone, detail = f"{score.accuracy:.1f} {interval(score.low, score.high)}", "", ""
    is_target = test_set in answer.targets
    if is_target and answer.is_good_enough(outcome, test_set):
        text, tone = f"✓ {text}", GOOD
    if outcome.state == PROVISIONAL:
        text += f" {PROVISIONAL}"
    if score.is_weak or (is_target and answer.lacks_recall(score)):
        detail = f"{score.weakest}: {score.recall:.0f}% of {score.class_images:,}"
    return ColouredText(text, tone, detail)


def _duration(minutes: float) -> str:
    if pd.isna(minutes):
        return ""
    return f"{60 * minutes:.0f} s" if minutes < 2 else f"{minutes:,.0f} min"


def answer_frame(answers: Iterable[Answer]) -> pd.DataFrame:
    """Return `answer.csv`. Where no model is good enough, a row names the closest."""

    def row(answer: Answer) -> dict[str, Any]:
        leaks = score_notes(answer.dataset, answer.outcomes[0].table, asked_for=False)
        found = {
            **(answer.best.cell._asdict() if answer.best else {"dataset": answer.dataset}),
            "run": answer.run,
            "is_good_enough": bool(answer.chosen),
            "least_accuracy": answer.good_enough if answer.best else None,
            "least_recall": answer.wanted.recall,
            "verdict": answer_text.verdict(answer),
            "evidence": " ".join(answer_text.evidence(answer)),
            "warnings": "\n".join([*leaks, *answer_text.warnings(answer)]),
        }
        if gain := answer.gain:
            found |= dict(zip(("gain", "low", "high"), gain.in_percent().values(), strict=True))
            found["p"] = gain.p
        return found

    columns = ["dataset", "model", "regime", "run", "is_good_enough", "least_accuracy"]
    columns += ["least_recall", "gain", "low", "high", "p", "verdict", "evidence", "warnings"]
    return frame_of(map(row, answers), columns)


def answer_table(answers: Sequence[Answer]) -> Table:
    """Return each dataset's verdict, with the chosen model's corrected gain if it has one."""
    rows, notes = [], []
    for answer in answers:
        least = f"{answer.good_enough:g}%" if answer.best else ""
        if answer.wanted.recall:
            least += f", recall {answer.wanted.recall:g}%"
        verdict = answer_text.verdict(answer)
        if not all(outcome.is_complete for outcome in answer.outcomes):
            verdict += f" ({PROVISIONAL})"
        rows.append([answer.dataset, verdict, least, "", ""])
        if (gain := answer.gain) and (base := answer.choice.base):
            value, low, high = gain.in_percent().values()
            rows[-1][-2:] = f"{value:+.1f} {interval(low, high, '+')}", p_text(gain.p)
            notes = [
                f"The gain over {model_title(answer.study, base)} is in points of top-1 accuracy, "
                "averaged over the test sets that decide. It and its 95% interval are corrected "
                "for selection bias, unlike the other tables. Its p value is not corrected."
            ]
    header = ["Dataset", "Answer", "Good enough", "Gain", "p"]
    table = Table("The model to use for each dataset.", header, rows, notes, 2)
    return table if notes else table.only(range(3))

"""The sentences of the report's first screen, as plain text."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator

from shapebias.common.errors import counted
from shapebias.evaluation.probes.cues.verdict import only_predictions
from shapebias.report.analysis.answer import ALLOWED_DROP, Answer
from shapebias.report.analysis.outcomes import Outcome
from shapebias.report.text.rows import model_title, target_images
from shapebias.report.text.wording import listed
from shapebias.spec.registry.probes import CUES
from shapebias.spec.registry.regimes import BASE

RULE = (
    "Each model is compared with Base by its mean top-1 accuracy on the shifted sets, or else in "
    "distribution. The highest gain wins, if it is significant after Holm's correction and exceeds "
    "the loss in distribution. The winner must also clearly beat guessing in distribution, and "
    "must not be significantly worse than Base on any shifted set. Otherwise Base wins. If the "
    "winner is not good enough, the report takes the most accurate of those that are. No other "
    "choice looks at test data."
)
NO_SHIFTED_SET = (
    "Without a shifted test set, this says nothing about images from another lab, camera or "
    "artist. Add such images as `extra_tests`."
)


def _sets(answer: Answer, names: Iterable[str]) -> str:
    return listed(answer.test_sets[name] for name in names)


def what_was_trained(answer: Answer) -> str:
    study, table = answer.study, answer.table
    trained = [o for o in answer.outcomes if o.row.is_fitted]
    images = "images"
    if study.datasets[answer.dataset].source.kind == "rendered":
        images = "synthetic images"
    if table:
        used = table.images_of(BASE) if study.fold else table.split("train")
        images = f"{len(used):,} {images} of {len(table.classes):,} classes"
    verb = "cross-validates" if study.fold else "trains"
    text = f"This study {verb} {counted(len(trained), 'model')} on {images} from {answer.dataset}"
    if adapted := sum(bool(target_images(study, answer.dataset, o.spec)) for o in trained):
        some = "" if adapted == len(trained) else f"{adapted} of them "
        text += f", and {some}also on images from the target domain"
    return f"{text}."


def verdict(answer: Answer) -> str:
    """Return one sentence: which model to use, or where none is good enough."""
    if not answer.best:
        return "No model has a result."
    if answer.chosen:
        where = " for in-distribution images" if answer.targets == [BASE] else ""
        return f"Use {model_title(answer.chosen)}{where}."
    subject = "No model that was trained here" if answer.study.given else "No model"
    passed = {n for n in answer.targets for o in answer.trained if answer.is_good_enough(o, n)}
    if failed := [answer.test_sets[name] for name in answer.targets if name not in passed]:
        return f"{subject} is good enough on {listed(failed, 'or')}."
    return f"{subject} is good enough on {_sets(answer, answer.targets)} at once."


def evidence(answer: Answer) -> Iterator[str]:
    if best := answer.best:
        scores = listed(
            f"{answer.scores[best.cell, name].accuracy:.1f}% on {answer.test_sets[name]}"
            for name in answer.targets
        )
        if answer.chosen:
            yield f"It scores {scores}."
            yield from _why_chosen(answer, best)
        else:
            yield f"{model_title(best)} comes closest, with {scores}."
            yield from _shortfalls(answer, best)
    if answer.targets == [BASE]:
        yield NO_SHIFTED_SET
    if not answer.is_complete:
        yield "This is provisional, as the study has not finished."


def _why_chosen(answer: Answer, chosen: Outcome) -> Iterator[str]:
    mean = "mean " if len(answer.targets) > 1 else ""
    if len(answer.trained) > 1 and not answer.gain:
        if chosen is answer.winner:
            yield f"No other model has a significant {mean}gain there that outweighs its losses."
        else:
            yield f"Of the models that are good enough, it has the highest {mean}accuracy."
    rivals = list(filter(answer.is_good_everywhere, answer.as_good))
    if answer.gain and rivals:
        titles = listed(map(model_title, rivals), "or")
        yield f"Its {mean}accuracy is not significantly higher than that of {titles}."
    lows = {name: answer.scores[chosen.cell, name].low for name in answer.targets}
    if unsure := [name for name, low in lows.items() if not low >= answer.good_enough]:
        yield (
            f"On {_sets(answer, unsure)} the interval reaches below {answer.good_enough:g}%, so "
            "confirm this on more images."
        )


def _shortfalls(answer: Answer, outcome: Outcome) -> Iterator[str]:
    """Yield what is wrong with a model, apart from an accuracy that is too low."""
    for name in answer.targets:
        score, title = answer.scores[outcome.cell, name], answer.test_sets[name]
        if not score.beats_guessing:
            yield f"On {title}, always predicting the largest class gets {score.guessing:.1f}%."
        elif answer.lacks_recall(score):
            yield f"On {title} its recall of {score.weakest} is {score.recall:g}%."


def good_enough(answer: Answer) -> str:
    """Return the words that complete "Good enough is ..."."""
    text = f"a top-1 accuracy of at least {answer.good_enough:g}%"
    if not answer.wanted.accuracy:
        text += f" (about {ALLOWED_DROP} points below the best in distribution)"
    if answer.wanted.recall:
        text += f" and a recall of at least {answer.wanted.recall:g}% for every class"
    each = "each of " if len(answer.targets) > 1 else ""
    return f"{text} on {each}{_sets(answer, answer.targets)}"


def command(answer: Answer) -> str:
    return f"shapebias predict {shlex.quote(answer.run or 'RUN')} new_images"


def warnings(answer: Answer) -> Iterator[str]:
    """Yield warnings about tiny test sets, and about models that are no better than guessing."""
    for name, groups in answer.too_small().items():
        what = "is a single image, video or group" if groups else "has no image left to score"
        yield f"The test set {name} {what}, so the answer ignores it."
    for name, title in answer.test_sets.items():
        guessers: dict[str, dict[str, None]] = defaultdict(dict)
        for outcome in answer.outcomes:
            score = answer.score(outcome, name)
            if score and min(score.accuracy, score.low) <= score.guessing < 100:
                how = "clearly worse" if score.high < score.guessing else "not clearly better"
                words = f"{how} than always predicting the largest class ({score.guessing:.1f}%)"
                guessers[words][model_title(outcome)] = None
        for words, titles in guessers.items():
            yield f"On {title}, {listed(titles)} {'is' if len(titles) == 1 else 'are'} {words}."
    for outcome in (o for o in answer.outcomes if CUES in o.probes):
        for line in only_predictions(outcome.probes[CUES]):
            yield f"{model_title(outcome)}: {line}"

"""What a page shows of the experiment on one shifted set."""

from collections.abc import Mapping
from typing import Any

from shapebias.evaluation.causes.evidence import Explanation
from shapebias.evaluation.causes.experiment import PICTURES
from shapebias.report.pages import rendering
from shapebias.report.text.causes import HOW_TO_READ, TESTED, conclusion, evidence_table

CAPTIONS = (
    "Source",
    "Shifted",
    "Source, with the differences applied",
    "Shifted, with the differences undone",
)


def cause_section(found: Explanation, pictures: Mapping[str, bytes]) -> dict[str, Any]:
    claim, reason = conclusion(found)
    return {
        "claim": claim,
        "reason": reason,
        "findings": [cause.description for cause in found.named if cause.name not in TESTED],
        "how_to_read": HOW_TO_READ,
        "table": evidence_table(found),
        "pictures": {
            caption: rendering.data_uri(pictures[name], "jpeg")
            for name, caption in zip(PICTURES, CAPTIONS, strict=True)
            if name in pictures
        },
    }

"""Counts the usable paintings, and stops the study if there are too few."""

from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import read_json, write_json
from shapebias.spec import paths, records
from shapebias.spec.specs import BankSpec
from shapebias.study.tasks import CachedTask

FORMAT = 1


class Usage(NamedTuple):
    usable: int
    held_out: int
    rejected: dict[str, str]

    def __str__(self) -> str:
        total = self.usable + len(self.rejected)
        return (
            f"Of {total:,} paintings, {self.usable - self.held_out:,} were used, "
            f"{self.held_out:,} held out and {len(self.rejected):,} unusable"
        )

    @property
    def reasons(self) -> str:
        return first_few(f"{name}: {reason}" for name, reason in self.rejected.items())


def usage_of(bank: CachedTask[BankSpec]) -> Usage | None:
    """Return the counts of the style bank, or failing that of the study's own copy."""
    if bank.is_done():
        shards = [read_json(entry / records.PAINTINGS) for entry in bank.entries]
        usable, held_out = (sum(len(s[key]) for s in shards) for key in ("names", "held_out"))
        return Usage(usable, held_out, {k: v for s in shards for k, v in s["rejected"].items()})
    copy = paths.PAINTINGS / f"{bank.spec.digest}.json"
    return Usage(*map(read_json(copy).get, Usage._fields)) if copy.exists() else None


def keep_usage(bank: CachedTask[BankSpec]) -> None:
    """Copy the counts to `results/`, in case the cache is deleted later."""
    if usage := usage_of(bank):
        path = paths.PAINTINGS / f"{bank.spec.digest}.json"
        write_json(path, {"format": FORMAT, **usage._asdict()})


def check_paintings(bank: CachedTask[BankSpec]) -> None:
    usage, limit = usage_of(bank), bank.study.config.styles.max_rejected
    if usage and len(usage.rejected) > limit * (usage.usable + len(usage.rejected)):
        raise UserError(
            f"Only {usage.usable:,} of {usage.usable + len(usage.rejected):,} paintings are "
            f"usable ({usage.reasons}). Repair the others, or raise `styles.max_rejected`."
        )

"""This test checks our override of Snakemake's rate limit, using Snakemake's real objects."""

from types import SimpleNamespace

import pytest
from snakemake.cli import get_argument_parser
from snakemake.scheduling.job_scheduler import JobRateLimiter

from shapebias.driver import overrules


@pytest.mark.parametrize(("flags", "kept"), [([], False), (["--max-jobs-per-timespan=7/1s"], True)])
def test_the_scheduler_has_no_rate_limit_but_the_users_own(flags, kept):
    limit = get_argument_parser().parse_args(flags).max_jobs_per_timespan
    scheduler = SimpleNamespace(job_rate_limiter=JobRateLimiter(limit))
    overrules.drop_default_rate_limit(scheduler)
    assert bool(scheduler.job_rate_limiter) == kept

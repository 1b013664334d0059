import sys

from shapebias.common.forkserver import call

sys.exit(
    call("shapebias.jobs.running:write_pages", snakemake.rule, "figures.examples:write_examples")
)

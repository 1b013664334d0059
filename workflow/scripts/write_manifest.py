import sys

from shapebias.common.forkserver import call

sys.exit(
    call(
        "shapebias.jobs.running:write_pages",
        snakemake.rule,
        "pages.datasheet:write_datasheet",
        snakemake.wildcards.dataset,
    )
)

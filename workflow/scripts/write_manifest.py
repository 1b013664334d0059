from shapebias.jobs.attempts import as_script
from shapebias.report.pages.datasheet import write_datasheet
from shapebias.study.graph import Graph
from shapebias.study.storage.frozen_files import load_frozen

with as_script(snakemake.rule):
    write_datasheet(Graph(load_frozen()), snakemake.wildcards.dataset)

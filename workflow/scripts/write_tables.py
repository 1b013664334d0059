from shapebias.jobs.attempts import as_script
from shapebias.report.publish import write_tables
from shapebias.study.graph import Graph
from shapebias.study.storage.frozen_files import load_frozen

with as_script(snakemake.rule):
    write_tables(Graph(load_frozen()))

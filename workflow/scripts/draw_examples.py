from shapebias.jobs.attempts import as_script
from shapebias.report.figures.examples import write_examples
from shapebias.study.graph import Graph
from shapebias.study.storage.frozen_files import load_frozen

with as_script(snakemake.rule):
    write_examples(Graph(load_frozen()))

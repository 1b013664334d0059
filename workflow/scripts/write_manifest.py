from shapebias.common.errors import exit_on_user_error
from shapebias.report.pages.datasheet import write_datasheet
from shapebias.study.graph import Graph
from shapebias.study.storage.frozen_files import load_frozen

with exit_on_user_error():
    write_datasheet(Graph(load_frozen()), snakemake.wildcards.dataset)

from shapebias.common.errors import exit_on_user_error
from shapebias.report.figures.examples import write_examples
from shapebias.study.graph import Graph
from shapebias.study.storage.frozen_files import load_frozen

with exit_on_user_error():
    write_examples(Graph(load_frozen()))

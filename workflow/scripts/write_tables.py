from shapebias.common.errors import exit_on_user_error
from shapebias.report.publish import write_tables
from shapebias.study.graph import Graph
from shapebias.study.storage.frozen_files import load_frozen

with exit_on_user_error():
    write_tables(Graph(load_frozen()))

"""This package works out the label of each image in a dataset. Start at `recognise.py`.

The modules call each other in one direction only, and none of them imports torch:

    recognise                       the top-level function, `find_labelled`
    choice                          compare the candidates, then choose or stop
    candidates                      build the candidate labellings
    unwanted, table_files           files to skip, and files that are tables
    rows, columns, paths            what a table's rows say, which column is which, labels in paths
    parsing, matching, labelled     parse tables, match ids to images, hold the result
"""

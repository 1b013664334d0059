"""This package works out the label of each image in a dataset. Start at `recognise.py`.

The modules call each other in one direction only, and none of them imports torch:

    recognise                       the top-level function, `find_labelled`
    choice                          compare the candidates, then choose or stop
    candidates                      build the candidate labellings
    unwanted, paths, table_files    files to skip, labels in paths, and files that are tables
    rows, columns                   what a table's rows say, and which column is which
    parsing, matching, labelled     parse tables, match ids to images, hold the result
"""

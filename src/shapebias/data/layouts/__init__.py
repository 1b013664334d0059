"""Finding each image's label, group and official split.

Start at `recognise.py`. It builds the `candidates` from `paths` and `table_files`, and makes a
`choice`. A table goes through `parsing`, `columns`, `matching` and `rows`.
"""

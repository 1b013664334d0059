def shown(files, category):
    """Return the files of a table or figure, with the first marked for `snakemake --report`."""
    return [report(files[0], category=category, labels={"name": files[0].stem}), *files[1:]]

def shown(files, category):
    """The first of a product's formats goes into `snakemake --report`."""
    return [report(files[0], category=category, labels={"name": files[0].stem}), *files[1:]]

rule draw_examples:
    """Show photos beside their stylized versions."""
    input:
        outputs([*GRAPH.packs.values(), *GRAPH.stylized.values()]),
    output:
        figure=paths.figure_files("examples"),
        stamp=stamp(GRAPH, "examples"),
    log:
        "logs/draw_examples.log",
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    params:
        stamp=stamp(GRAPH, "examples"),
    script:
        "../scripts/draw_examples.py"


rule write_tables:
    """Derive every table and figure from the predictions."""
    input:
        outputs(GRAPH.selections.values()),
    output:
        runs=paths.TABLES / "runs.csv",
        tables=[paths.table_files(name) for name in ("summary", *GRAPH.study.config.grid.regimes)],
        figures=[paths.figure_files(name) for name in ("accuracy", "learning_curves")],
        predictions=[
            paths.PREDICTIONS.format(**cell._asdict(), seed=GRAPH.study.config.grid.seeds[0])
            for cell in GRAPH.cells
        ],
        stamp=stamp(GRAPH, "tables"),
    log:
        "logs/write_tables.log",
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    params:
        stamp=stamp(GRAPH, "tables"),
    script:
        "../scripts/write_tables.py"


rule partial:
    """Tables from the runs that have finished, without training any."""
    input:
        outputs(GRAPH.selections_so_far()),
    log:
        "logs/partial.log",
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    script:
        "../scripts/write_tables.py"

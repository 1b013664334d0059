rule draw_examples:
    """Draw a few training images with their stylized versions."""
    input:
        photos=outputs(GRAPH.packs.values()),
        stylized=outputs(GRAPH.stylized.values()),
    output:
        shown(paths.figure_files("examples"), "Figures"),
        stamp=DRIVER.stamp("examples"),
    log:
        "logs/draw_examples.log",
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=Path(DRIVER.stamp("examples")).stem,
    script:
        "../scripts/draw_examples.py"


# Only one job at a time may write the report.
workflow.register_resource("report", 1)


rule early_report:
    """Write a first report as soon as `base` and the linear heads are tested. They run first."""
    input:
        predictions=DRIVER.early_results,
        data_sheets=expand(rules.write_manifest.output, dataset=GRAPH.packs),
    output:
        temp(touch("results/receipts/early_report")),
    log:
        "logs/early_report.log",
    priority: 2
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        report=1,
    script:
        "../scripts/write_tables.py"


rule write_tables:
    """Write the tables, the figures and the report from the stored predictions."""
    input:
        predictions_and_probes=DRIVER.test_results(),
        data_sheets=expand(rules.write_manifest.output, dataset=GRAPH.packs),
        examples=rules.draw_examples.output,
    output:
        report(paths.REPORT, category="Summary", labels={"page": "the study's report"}),
        shown(paths.METHODS, "Summary"),
        [shown(paths.table_files(name), "Tables") for name in GRAPH.study.table_names],
        [
            paths.PREDICTIONS.format(**cell._asdict(), seed=seed)
            for cell in GRAPH.cells
            for seed in GRAPH.study.config.grid.seeds
        ],
        [
            shown(paths.figure_files(name), "Figures")
            for name in ("accuracy", "tradeoff", "learning_curves")
        ],
        stamp=DRIVER.stamp("tables"),
    log:
        "logs/write_tables.log",
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        report=1,
    params:
        study=Path(DRIVER.stamp("tables")).stem,
    script:
        "../scripts/write_tables.py"


rule partial:
    """Write the tables and the report from the finished runs, without any more training."""
    input:
        predictions_and_probes=lambda _: outputs(GRAPH.without_training()),
    log:
        "logs/partial.log",
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        report=1,
    script:
        "../scripts/write_tables.py"

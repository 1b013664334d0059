rule predict:
    """Choose a cell's winner on validation data, and predict both test sets with it."""
    input:
        DRIVER.inputs("predict"),
    output:
        paths.OUTPUTS["predict"],
    log:
        paths.LOGS["predict"],
    conda:
        ENVIRONMENT
    threads: 4
    shell:
        JOB

rule train:
    """Train one setting of one cell, or go on from its checkpoint."""
    input:
        DRIVER.inputs("train"),
    output:
        paths.OUTPUTS["train"],
    log:
        paths.LOGS["train"],
    conda:
        ENVIRONMENT
    threads: 8
    shell:
        JOB


rule train_pilot:
    """Train a few steps of one cell, to find mistakes and measure speed."""
    input:
        DRIVER.inputs("train_pilot"),
    output:
        paths.OUTPUTS["train_pilot"],
    log:
        paths.LOGS["train_pilot"],
    conda:
        ENVIRONMENT
    threads: 8
    shell:
        JOB


checkpoint decide:
    """Say what a cell tries next, from its validation results so far."""
    input:
        DRIVER.inputs("decide"),
    output:
        paths.OUTPUTS["decide"],
    log:
        paths.LOGS["decide"],
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        JOB


rule finish_cell:
    """Stand in for the jobs of a cell that its search has not yet named."""
    input:
        DRIVER.rest_of_cell(lambda **wildcards: checkpoints.decide.get(**wildcards)),
    output:
        touch(paths.CELL_GOAL),
    localrule: True

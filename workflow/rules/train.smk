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

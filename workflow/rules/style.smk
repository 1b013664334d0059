rule style_bank:
    """Encode one shard of the paintings."""
    input:
        DRIVER.inputs("style_bank"),
    output:
        paths.OUTPUTS["style_bank"],
    log:
        paths.LOGS["style_bank"],
    conda:
        ENVIRONMENT
    threads: 8
    shell:
        JOB


rule stylize:
    """Stylize one shard of a dataset."""
    input:
        DRIVER.inputs("stylize"),
    output:
        paths.OUTPUTS["stylize"],
    log:
        paths.LOGS["stylize"],
    conda:
        ENVIRONMENT
    threads: 4
    shell:
        JOB


rule gather_shards:
    """Vouch for all shards of a bank or a stylized dataset, so that a job has one input for them."""
    input:
        DRIVER.inputs("gather_shards"),
    output:
        paths.OUTPUTS["gather_shards"],
    log:
        paths.LOGS["gather_shards"],
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        JOB

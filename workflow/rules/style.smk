STYLE_BANK = DRIVER.stage("style_bank")


rule style_bank:
    """Compute the style statistics of one shard of the paintings."""
    input:
        paintings=STYLE_BANK.needs("paintings"),  # from download or render, unless you give a path
        encoder=STYLE_BANK.needs("encoder"),  # from fetch_weights
        decoder=STYLE_BANK.needs("decoder"),  # from fetch_weights
        gpu=STYLE_BANK.gpu_check,  # from check_gpu
    output:
        STYLE_BANK.output,
    log:
        STYLE_BANK.log,
    conda:
        ENVIRONMENT
    threads: STYLE_BANK.threads
    shell:
        JOB


STYLIZE = DRIVER.stage("stylize")


rule stylize:
    """Stylize one shard of a dataset."""
    input:
        photos=STYLIZE.needs("photos"),  # from pack
        stylizer=STYLIZE.needs("stylizer"),  # from fetch_weights and style_bank
        gpu=STYLIZE.gpu_check,  # from check_gpu
    output:
        STYLIZE.output,
    log:
        STYLIZE.log,
    conda:
        ENVIRONMENT
    threads: STYLIZE.threads
    shell:
        JOB


GATHER_SHARDS = DRIVER.stage("gather_shards")


rule gather_shards:
    """Mark all shards of a style bank or stylized dataset as done, so later jobs need one input."""
    input:
        shards=GATHER_SHARDS.needs("shards"),  # from style_bank or stylize
    output:
        GATHER_SHARDS.output,
    log:
        GATHER_SHARDS.log,
    retries: 0
    conda:
        ENVIRONMENT
    threads: GATHER_SHARDS.threads
    shell:
        JOB

rule style_bank:
    """Compute the style statistics of one shard of the paintings."""
    input:
        paintings=made_by("download", "render"),  # unless you give a path
        encoder=made_by("fetch_weights"),
        decoder=made_by("fetch_weights"),
        gpu_check=made_by("check_gpu"),
    output:
        "results/receipts/style_bank/{key}.json",
    log:
        "logs/style_bank/{key}.log",
    conda:
        ENVIRONMENT
    threads: threads_for_gpu(8)
    resources:
        gpu=1,
    shell:
        JOB


rule stylize:
    """Stylize one shard of a dataset."""
    input:
        photos=made_by("pack"),
        stylizer=made_by("fetch_weights", "style_bank", "gather_shards"),
        gpu_check=made_by("check_gpu"),
    output:
        "results/receipts/stylize/{key}.json",
    log:
        "logs/stylize/{key}.log",
    conda:
        ENVIRONMENT
    threads: threads_for_gpu(4)
    resources:
        gpu=1,
    shell:
        JOB


rule gather_shards:
    """Mark all shards of a style bank or stylized dataset as done, so later jobs need one input."""
    input:
        shards=made_by("style_bank", "stylize"),
    output:
        "results/receipts/gather_shards/{key}.json",
    log:
        "logs/gather_shards/{key}.log",
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        JOB

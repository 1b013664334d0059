rule download:
    """Download a built-in dataset or the paintings locally, as compute nodes may be offline."""
    input:
        gpu_check=made_by("check_gpu"),
    output:
        "results/receipts/download/{key}.json",
    log:
        "logs/download/{key}.log",
    priority: 2
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        JOB


rule fetch_weights:
    """Put pretrained weights into the cache, with a high priority so that failures show early."""
    output:
        "results/receipts/fetch_weights/{key}.json",
    log:
        "logs/fetch_weights/{key}.log",
    priority: 3
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        JOB


rule render:
    """Generate synthetic images of dice, or synthetic paintings."""
    output:
        "results/receipts/render/{key}.json",
    log:
        "logs/render/{key}.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule pack:
    """Pack the readable images of a dataset, an extra test set or a target folder into shards."""
    input:
        source=made_by("download", "render"),  # unless you give a path
    output:
        "results/receipts/pack/{key}.json",
    log:
        "logs/pack/{key}.log",
    priority: 1
    conda:
        ENVIRONMENT
    threads: 4
    shell:
        JOB


rule write_manifest:
    """List each image's class and split, and write the data sheet."""
    input:
        photos=lambda wildcards: GRAPH.packs[wildcards.dataset].output,
        extra_tests=lambda wildcards: outputs(GRAPH.extra_packs[wildcards.dataset]),
    output:
        **paths.DATA_FILES,
        stamp=DRIVER.stamp("manifest", "{dataset}"),
    log:
        "logs/write_manifest/{dataset}.log",
    priority: 1
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=Path(DRIVER.stamp("manifest")).stem,
    script:
        "../scripts/write_manifest.py"

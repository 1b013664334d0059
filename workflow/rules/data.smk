DOWNLOAD = DRIVER.stage("download")


rule download:
    """Download a built-in dataset or the paintings locally, as compute nodes may be offline."""
    input:
        gpu=DOWNLOAD.gpu_check,  # from check_gpu
    output:
        DOWNLOAD.output,
    log:
        DOWNLOAD.log,
    priority: 2
    retries: 0
    conda:
        ENVIRONMENT
    threads: DOWNLOAD.threads
    shell:
        JOB


FETCH_WEIGHTS = DRIVER.stage("fetch_weights")


rule fetch_weights:
    """Put pretrained weights into the cache, with a high priority so that failures show early."""
    output:
        FETCH_WEIGHTS.output,
    log:
        FETCH_WEIGHTS.log,
    priority: 3
    retries: 0
    conda:
        ENVIRONMENT
    threads: FETCH_WEIGHTS.threads
    shell:
        JOB


RENDER = DRIVER.stage("render")


rule render:
    """Generate synthetic images of dice, or synthetic paintings."""
    output:
        RENDER.output,
    log:
        RENDER.log,
    conda:
        ENVIRONMENT
    threads: RENDER.threads
    shell:
        JOB


PACK = DRIVER.stage("pack")


rule pack:
    """Pack the readable images of a dataset, an extra test set or a target folder into shards."""
    input:
        source=PACK.needs("source"),  # from download or render, unless you give a path
    output:
        PACK.output,
    log:
        PACK.log,
    priority: 1
    conda:
        ENVIRONMENT
    threads: PACK.threads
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
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=Path(DRIVER.stamp("manifest")).stem,
    script:
        "../scripts/write_manifest.py"

rule download:
    """Fetch a built-in dataset or the paintings. Local: compute nodes may have no network."""
    input:
        DRIVER.inputs("download"),
    output:
        paths.OUTPUTS["download"],
    log:
        paths.LOGS["download"],
    priority: 2
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        JOB


rule fetch_weights:
    """Put pretrained weights into the cache. First, so that a failure shows early."""
    input:
        DRIVER.inputs("fetch_weights"),
    output:
        paths.OUTPUTS["fetch_weights"],
    log:
        paths.LOGS["fetch_weights"],
    priority: 3
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        JOB


rule render:
    """Draw synthetic dice or paintings."""
    input:
        DRIVER.inputs("render"),
    output:
        paths.OUTPUTS["render"],
    log:
        paths.LOGS["render"],
    conda:
        ENVIRONMENT
    shell:
        JOB


rule pack:
    """Check a dataset's images, and pack the readable ones into shards."""
    input:
        DRIVER.inputs("pack"),
    output:
        paths.OUTPUTS["pack"],
    log:
        paths.LOGS["pack"],
    priority: 1
    conda:
        ENVIRONMENT
    threads: 4
    shell:
        JOB


rule write_manifest:
    """List each image's class and split, and write the data sheet."""
    input:
        lambda wildcards: GRAPH.packs[wildcards.dataset].output,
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

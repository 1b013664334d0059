rule embed:
    """Store the features of a frozen backbone, which all linear heads and teachers share."""
    input:
        images=made_by("pack"),
        weights=made_by("fetch_weights"),
        gpu_check=made_by("check_gpu"),
    output:
        "results/receipts/embed/{key}.json",
    log:
        "logs/embed/{key}.log",
    priority: 1
    conda:
        ENVIRONMENT
    threads: threads_for_gpu(4)
    resources:
        gpu=1,
    shell:
        JOB


rule train:
    """Train or resume one run, until it ends or until successive halving pauses it."""
    input:
        photos=made_by("pack"),
        stylized=made_by("stylize", "gather_shards"),
        weights=made_by("fetch_weights"),
        stylizer=made_by("fetch_weights", "style_bank", "gather_shards"),
        targets=made_by("pack"),
        features=made_by("embed"),
        gpu_check=made_by("check_gpu"),
    output:
        "results/runs/{dataset}/{model}/{regime}/{setting}/seed{seed}/run{until}.json",
    log:
        "logs/train/{dataset}/{model}/{regime}/{setting}/seed{seed}{until}.log",
    priority: DRIVER.early_first
    conda:
        ENVIRONMENT
    threads: threads_for_gpu(8)
    resources:
        gpu=1,
    shell:
        JOB


rule train_together:
    """Train several runs on one dataset in a single job, as `speed.runs_per_job` asks."""
    input:
        needs_of_runs=made_by(
            "pack", "fetch_weights", "style_bank", "stylize", "gather_shards", "embed"
        ),
        gpu_check=made_by("check_gpu"),
    output:
        "results/receipts/train_together/{key}.json",
    log:
        "logs/train_together/{key}.log",
    conda:
        ENVIRONMENT
    threads: threads_for_gpu(8)
    resources:
        gpu=1,
    shell:
        JOB


if GRAPH.study.config.speed.runs_per_job > 1:

    ruleorder: collect_run > train

    rule collect_run:
        """Copy one run's record from a shared job into place, or fail if that run failed."""
        input:
            job=DRIVER.shared_job,  # from train_together
        output:
            "results/runs/{dataset}/{model}/{regime}/{setting}/seed{seed}/run{until}.json",
        log:
            "logs/collect_run/{dataset}/{model}/{regime}/{setting}/seed{seed}{until}.log",
        retries: 0
        localrule: True
        conda:
            ENVIRONMENT
        shell:
            'record={output:q}; spare="${{record%/*}}/.${{record##*/}}"; '
            'cp "$spare" "$spare.partial" 2>{log:q} && mv "$spare.partial" "$record"'


rule train_pilot:
    """Train a dataset, model and regime for a few steps, to find mistakes and measure speed."""
    input:
        photos=made_by("pack"),
        stylized=made_by("stylize", "gather_shards"),
        weights=made_by("fetch_weights"),
        stylizer=made_by("fetch_weights", "style_bank", "gather_shards"),
        targets=made_by("pack"),
        features=made_by("embed"),
        gpu_check=made_by("check_gpu"),
    output:
        "results/pilot/{dataset}/{model}/{regime}/{setting}/seed{seed}/run.json",
    log:
        "logs/train_pilot/{dataset}/{model}/{regime}/{setting}/seed{seed}.log",
    conda:
        ENVIRONMENT
    threads: threads_for_gpu(8)
    resources:
        gpu=1,
    shell:
        JOB


checkpoint decide:
    """Decide which hyperparameter settings to train next, from the validation results so far."""
    input:
        runs=made_by("train"),
    output:
        "results/search/{dataset}/{model}/{regime}/{key}/decision.json",
    log:
        "logs/decide/{dataset}/{model}/{regime}/{key}.log",
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        JOB


rule finish_cell:
    """Wait for all jobs of a dataset, model and regime, including those that the search adds."""
    input:
        remaining_jobs=DRIVER.remaining_jobs(
            lambda **wildcards: checkpoints.decide.get(**wildcards)
        ),
    output:
        touch(paths.CELL_TARGET),
    localrule: True

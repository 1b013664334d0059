EMBED = DRIVER.stage("embed")


rule embed:
    """Store the features of a frozen backbone, which all linear heads and teachers share."""
    input:
        images=EMBED.needs("images"),  # from pack
        weights=EMBED.needs("weights"),  # from fetch_weights
        gpu=EMBED.gpu_check,  # from check_gpu
    output:
        EMBED.output,
    log:
        EMBED.log,
    priority: 1
    conda:
        ENVIRONMENT
    threads: EMBED.threads
    shell:
        JOB


TRAIN = DRIVER.stage("train")


rule train:
    """Train or resume one run, until it ends or until successive halving pauses it."""
    input:
        photos=TRAIN.needs("photos"),  # from pack
        stylized=TRAIN.needs("stylized"),  # from stylize
        weights=TRAIN.needs("weights"),  # from fetch_weights
        stylizer=TRAIN.needs("stylizer"),  # from fetch_weights and style_bank
        targets=TRAIN.needs("targets"),  # from pack
        features=TRAIN.needs("features"),  # from embed
        gpu=TRAIN.gpu_check,  # from check_gpu
    output:
        TRAIN.output,
    log:
        TRAIN.log,
    conda:
        ENVIRONMENT
    threads: TRAIN.threads
    shell:
        JOB


TRAIN_TOGETHER = DRIVER.stage("train_together")


rule train_together:
    """Train several runs on one dataset in a single job, as `speed.runs_per_job` asks."""
    input:
        needs_of_runs=TRAIN_TOGETHER.needs("needs_of_runs"),  # as for train
        gpu=TRAIN_TOGETHER.gpu_check,  # from check_gpu
    output:
        TRAIN_TOGETHER.output,
    log:
        TRAIN_TOGETHER.log,
    conda:
        ENVIRONMENT
    threads: TRAIN_TOGETHER.threads
    shell:
        JOB


if GRAPH.study.config.speed.runs_per_job > 1:

    ruleorder: collect_run > train

    rule collect_run:
        """Copy one run's record from a shared job into place, or fail if that run failed."""
        input:
            job=DRIVER.shared_job,  # from train_together
        output:
            TRAIN.output,
        log:
            TRAIN.log.replace("logs/train/", "logs/collect_run/"),
        retries: 0
        localrule: True
        conda:
            ENVIRONMENT
        shell:
            'record={output:q}; spare="${{record%/*}}/.${{record##*/}}"; '
            'cp "$spare" "$spare.partial" 2>{log:q} && mv "$spare.partial" "$record"'


TRAIN_PILOT = DRIVER.stage("train_pilot")


rule train_pilot:
    """Train a dataset, model and regime for a few steps, to find mistakes and measure speed."""
    input:
        photos=TRAIN_PILOT.needs("photos"),  # from pack
        stylized=TRAIN_PILOT.needs("stylized"),  # from stylize
        weights=TRAIN_PILOT.needs("weights"),  # from fetch_weights
        stylizer=TRAIN_PILOT.needs("stylizer"),  # from fetch_weights and style_bank
        targets=TRAIN_PILOT.needs("targets"),  # from pack
        features=TRAIN_PILOT.needs("features"),  # from embed
        gpu=TRAIN_PILOT.gpu_check,  # from check_gpu
    output:
        TRAIN_PILOT.output,
    log:
        TRAIN_PILOT.log,
    conda:
        ENVIRONMENT
    threads: TRAIN_PILOT.threads
    shell:
        JOB


DECIDE = DRIVER.stage("decide")


checkpoint decide:
    """Decide which hyperparameter settings to train next, from the validation results so far."""
    input:
        runs=DECIDE.needs("runs"),  # from train
    output:
        DECIDE.output,
    log:
        DECIDE.log,
    retries: 0
    conda:
        ENVIRONMENT
    threads: DECIDE.threads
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

rule predict:
    """Choose a regime's best run on validation data, and save its predictions on the test sets."""
    input:
        runs=made_by("train", "score_given"),
        photos=made_by("pack"),
        stylized=made_by("stylize", "gather_shards"),
        extra_tests=made_by("pack"),
        targets=made_by("pack"),
        features=made_by("embed"),  # for a linear head
    output:
        "results/selected/{dataset}/{model}/{regime}/{key}/selection.json",
    log:
        "logs/predict/{dataset}/{model}/{regime}/{key}.log",
    priority: DRIVER.early_first
    conda:
        ENVIRONMENT
    threads: threads_for_gpu(4)
    resources:
        gpu=1,
    shell:
        JOB


rule label_curve:
    """Estimate from frozen features what labels from each extra test set's site would buy."""
    input:
        photos=made_by("pack"),
        features=made_by("embed"),
    output:
        "results/label_curves/{dataset}/{model}/{regime}/{key}/curve.json",
    log:
        "logs/label_curve/{dataset}/{model}/{regime}/{key}.log",
    conda:
        ENVIRONMENT
    threads: 4
    shell:
        JOB


rule find_causes:
    """Test whether scale, colour or sharpness makes the base model fail on each shifted set."""
    input:
        selection=made_by("predict"),
        photos=made_by("pack"),
        shifted=made_by("pack"),
    output:
        "results/causes/{dataset}/{model}/{regime}/{key}/causes.json",
    log:
        "logs/find_causes/{dataset}/{model}/{regime}/{key}.log",
    priority: DRIVER.early_first
    conda:
        ENVIRONMENT
    threads: threads_for_gpu(4)
    resources:
        gpu=1,
    shell:
        JOB


rule probe_images:
    """Make the edited versions of a dataset's test images that one probe needs."""
    input:
        photos=made_by("pack"),
        stylizer=made_by("fetch_weights", "style_bank", "gather_shards"),
        judge=made_by("fetch_weights"),
        partner=made_by("fetch_weights"),
    output:
        "results/receipts/probe_images/{key}.json",
    log:
        "logs/probe_images/{key}.log",
    conda:
        ENVIRONMENT
    threads: threads_for_gpu(4)
    resources:
        gpu=1,
    shell:
        JOB


rule probe:
    """Save a selected model's predictions on the images of every probe."""
    input:
        selection=made_by("predict"),
        probe_images=made_by("probe_images"),
        test_sets=made_by("pack", "stylize", "gather_shards"),  # for separability
    output:
        "results/probes/{dataset}/{model}/{regime}/{key}/probes.json",
    log:
        "logs/probe/{dataset}/{model}/{regime}/{key}.log",
    conda:
        ENVIRONMENT
    threads: threads_for_gpu(4)
    resources:
        gpu=1,
    shell:
        JOB


rule score_given:
    """Score a model that the user supplied on the validation images, without training it."""
    input:
        photos=made_by("pack"),
    output:
        "results/given/{dataset}/{model}/{regime}/{setting}/seed{seed}/run.json",
    log:
        "logs/score_given/{dataset}/{model}/{regime}/{setting}/seed{seed}.log",
    conda:
        ENVIRONMENT
    threads: threads_for_gpu(4)
    resources:
        gpu=1,
    shell:
        JOB

PREDICT = DRIVER.stage("predict")


rule predict:
    """Choose a regime's best run on validation data, and save its predictions on the test sets."""
    input:
        runs=PREDICT.needs("runs"),  # from train or score_given
        photos=PREDICT.needs("photos"),  # from pack
        stylized=PREDICT.needs("stylized"),  # from stylize
        extra_tests=PREDICT.needs("extra_tests"),  # from pack
        targets=PREDICT.needs("targets"),  # from pack
        features=PREDICT.needs("features"),  # from embed, for a linear head
    output:
        PREDICT.output,
    log:
        PREDICT.log,
    conda:
        ENVIRONMENT
    threads: PREDICT.threads
    shell:
        JOB


LABEL_CURVE = DRIVER.stage("label_curve")


rule label_curve:
    """Estimate from frozen features what labels from each extra test set's site would buy."""
    input:
        photos=LABEL_CURVE.needs("photos"),  # from pack
        features=LABEL_CURVE.needs("features"),  # from embed
    output:
        LABEL_CURVE.output,
    log:
        LABEL_CURVE.log,
    conda:
        ENVIRONMENT
    threads: LABEL_CURVE.threads
    shell:
        JOB


FIND_CAUSES = DRIVER.stage("find_causes")


rule find_causes:
    """Test whether scale, colour or sharpness makes the base model fail on each shifted set."""
    input:
        selection=FIND_CAUSES.needs("selection"),  # from predict
        photos=FIND_CAUSES.needs("photos"),  # from pack
        shifted=FIND_CAUSES.needs("shifted"),  # from pack
    output:
        FIND_CAUSES.output,
    log:
        FIND_CAUSES.log,
    conda:
        ENVIRONMENT
    threads: FIND_CAUSES.threads
    shell:
        JOB


PROBE_IMAGES = DRIVER.stage("probe_images")


rule probe_images:
    """Make the edited versions of a dataset's test images that one probe needs."""
    input:
        photos=PROBE_IMAGES.needs("photos"),  # from pack
        stylizer=PROBE_IMAGES.needs("stylizer"),  # from fetch_weights and style_bank
        judge=PROBE_IMAGES.needs("judge"),  # from fetch_weights
        partner=PROBE_IMAGES.needs("partner"),  # from fetch_weights
    output:
        PROBE_IMAGES.output,
    log:
        PROBE_IMAGES.log,
    conda:
        ENVIRONMENT
    threads: PROBE_IMAGES.threads
    shell:
        JOB


PROBE = DRIVER.stage("probe")


rule probe:
    """Save a selected model's predictions on the images of every probe."""
    input:
        selection=PROBE.needs("selection"),  # from predict
        probe_images=PROBE.needs("probe_images"),  # from probe_images
        test_sets=PROBE.needs("test_sets"),  # from pack and stylize, for separability
    output:
        PROBE.output,
    log:
        PROBE.log,
    conda:
        ENVIRONMENT
    threads: PROBE.threads
    shell:
        JOB


SCORE_GIVEN = DRIVER.stage("score_given")


rule score_given:
    """Score a model that the user supplied on the validation images, without training it."""
    input:
        photos=SCORE_GIVEN.needs("photos"),  # from pack
    output:
        SCORE_GIVEN.output,
    log:
        SCORE_GIVEN.log,
    conda:
        ENVIRONMENT
    threads: SCORE_GIVEN.threads
    shell:
        JOB

rule predict:
    """Choose a cell's winner on validation data, and predict both test sets with it."""
    input:
        DRIVER.inputs("predict"),
    output:
        paths.OUTPUTS["predict"],
    log:
        paths.LOGS["predict"],
    conda:
        ENVIRONMENT
    threads: 4
    shell:
        JOB


rule probe_images:
    """Make one probe's images from a dataset's test photos."""
    input:
        DRIVER.inputs("probe_images"),
    output:
        paths.OUTPUTS["probe_images"],
    log:
        paths.LOGS["probe_images"],
    conda:
        ENVIRONMENT
    threads: 4
    shell:
        JOB


rule probe:
    """Show a selected run the images of every probe."""
    input:
        DRIVER.inputs("probe"),
    output:
        paths.OUTPUTS["probe"],
    log:
        paths.LOGS["probe"],
    conda:
        ENVIRONMENT
    threads: 4
    shell:
        JOB

CHECK_GPU = DRIVER.stage("check_gpu")


rule check_gpu:
    """Try one training step on a GPU node, once for each installation and kind of GPU."""
    output:
        CHECK_GPU.output,
    log:
        CHECK_GPU.log,
    priority: 4
    retries: 0
    conda:
        ENVIRONMENT
    threads: CHECK_GPU.threads
    shell:
        JOB

CHECK_GPU = DRIVER.stage("check_gpu")


rule check_gpu:
    """Compare a training step of each network with the CPU's, once for each installation and GPU."""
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

rule check_gpu:
    """Compare a training step of each network with the CPU's, once for each installation and GPU."""
    output:
        "results/receipts/check_gpu/{key}.json",
    log:
        "logs/check_gpu/{key}.log",
    priority: 4
    retries: 0
    conda:
        ENVIRONMENT
    resources:
        gpu=1,
    shell:
        JOB

# results/
#   data/<dataset>/                          manifest.csv, rejected.csv
#   runs/<dataset>/<model>/<regime>/<setting>/seed<N>/
#                                            run.json, history.csv, model.safetensors
#   selected/<dataset>/<model>/<regime>/     each choice of a winner, with its predictions
#   predictions/<dataset>/<model>/<regime>/  those of the current winner
#   tables/, figures/                        for people
#   pilot/                                   short trial runs, which no table reads
#   receipts/                                which cache entries exist; safe to delete
#
# config/config.yaml holds the defaults, and --configfile is laid over it.

from snakemake.utils import min_version

from shapebias.study import paths
from shapebias.study.driver import Driver, outputs
from shapebias.study.stamps import stamp

min_version("9.27")

DRIVER = Driver(workflow, config)
GRAPH = DRIVER.graph
PYTHON = DRIVER.python
# Without `exec`, a job gets one second after SIGTERM instead of thirty.
JOB = "exec {PYTHON:q} -m shapebias.jobs {output:q}"
ENVIRONMENT = str(Path(workflow.basedir, "workflow/envs/shapebias.yaml"))


wildcard_constraints:
    dataset="[^/]+",
    model="[^/]+",
    regime="[^/]+",
    setting="[^/]+",
    key="[^/]+",
    seed=r"\d+",


include: "workflow/rules/data.smk"
include: "workflow/rules/style.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/report.smk"


rule splits:
    input:
        expand(rules.write_manifest.output, dataset=GRAPH.packs),


rule all:
    default_target: True
    input:
        outputs(GRAPH.goals),
        rules.splits.input,
        rules.draw_examples.output,
        rules.write_tables.output,


rule downloads:
    input:
        outputs(GRAPH.downloads),


rule stylized:
    input:
        outputs(GRAPH.stylized.values()),
        rules.draw_examples.output,


rule pilot:
    input:
        outputs(GRAPH.pilots.values()),


rule runs:
    input:
        outputs(GRAPH.all_runs),


onstart:
    DRIVER.started(logger)


onerror:
    DRIVER.failed()

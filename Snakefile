# This workflow trains and tests each combination of a study's datasets, models and regimes.
# It writes these files:
#
# results/
#   data/<dataset>/                          manifest.csv, left_out.csv, datasheet.html
#   runs/<dataset>/<model>/<regime>/<setting>/seed<N>/
#                                            run.json, history.csv, model.safetensors, and
#                                            the curves for TensorBoard
#   given/<dataset>/<model>/<name>/          the scores of models that you supplied under `given`
#   search/<dataset>/<model>/<regime>/       the hyperparameter search's decisions and reasons
#   selected/<dataset>/<model>/<regime>/     each choice of a best run, with its predictions
#   predictions/<dataset>/<model>/<regime>/  the predictions of the current best run
#   probes/<dataset>/<model>/<regime>/       each selected run's predictions on the probe images
#   tables/, figures/, report.html           the results, for people to read
#   methods.md, methods.tex                  the methods text, for a paper
#   pilot/                                   short trial runs, which no table reads
#   receipts/                                a record of which cache entries exist; safe to delete
#
# config/config.yaml holds the defaults, and a file passed with --configfile overrides them.
# Each rule that runs JOB has a stage of the same name in src/shapebias/study/stages/. A {key} in
# its output holds the digest of the job's spec. On a cluster, the profile's request (`gpu`, `gres`
# or neither) replaces a rule's `gpu=1`.
# src/shapebias/driver/overrules.py says where and why we override Snakemake's behaviour.

from snakemake.utils import min_version

from shapebias.driver.workflow import Driver
from shapebias.spec import paths
from shapebias.study.tasks import outputs

min_version("9.27")


report: "workflow/report/workflow.rst"


DRIVER = Driver(workflow, config)
GRAPH = DRIVER.graph
shell.prefix(DRIVER.shell_prefix())
# Without `exec`, a job has only one second to stop after SIGTERM, instead of thirty.
JOB = 'exec "$SHAPEBIAS_PYTHON" -m shapebias.jobs {output:q}'
ENVIRONMENT = str(Path(workflow.basedir, "workflow/envs/shapebias.yaml"))
# An input function. Of the outputs of these rules, it lists those that the job's stage needs.
made_by = DRIVER.made_by
# At most so many threads, and fewer if that lets every GPU of this machine have a job.
threads_for_gpu = DRIVER.threads_for_gpu


wildcard_constraints:
    dataset="[^/]+",
    model="[^/]+",
    regime="[^/]+",
    setting="[^/]+",
    key="[^/]+",
    goal="all|runs",
    seed=r"\d+",
    until=r"(-epoch\d+)?",


include: "workflow/rules/common.smk"
include: "workflow/rules/cluster.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/style.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/report.smk"


DRIVER.connect_rules()


rule splits:
    input:
        expand(rules.write_manifest.output, dataset=GRAPH.packs),


rule all:
    default_target: True
    input:
        DRIVER.targets("all"),
        rules.splits.input,
        rules.draw_examples.output,
        rules.write_tables.output,
        rules.early_report.output if DRIVER.early_results else [],


rule downloads:
    input:
        outputs(GRAPH.downloads),


rule stylized:
    input:
        outputs(GRAPH.all_stylized),
        rules.draw_examples.output,


rule pilot:
    input:
        lambda _: outputs(GRAPH.pilots),


rule runs:
    input:
        DRIVER.targets("runs"),


onstart:
    DRIVER.started(logger)


onerror:
    DRIVER.failed()

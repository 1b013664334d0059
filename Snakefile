# results/
#   data/<dataset>/                          manifest.csv, left_out.csv, datasheet.html
#   runs/<dataset>/<model>/<regime>/<setting>/seed<N>/
#                                            run.json, history.csv, model.safetensors
#   given/<dataset>/<model>/<name>/          the scores of models that you brought
#   search/<dataset>/<model>/<regime>/       each rung's or round's decision, with its reasons
#   selected/<dataset>/<model>/<regime>/     each choice of a winner, with its predictions
#   predictions/<dataset>/<model>/<regime>/  those of the current winner
#   probes/<dataset>/<model>/<regime>/       each selected run's answers on the probe images
#   tables/, figures/, report.html           for people
#   pilot/                                   short trial runs, which no table reads
#   receipts/                                which cache entries exist; safe to delete
#
# config/config.yaml holds the defaults, and --configfile is laid over it.
# Each costly rule takes its paths from its stage, declared in src/shapebias/study/stages/.
# src/shapebias/driver/overrules.py says where and why we overrule Snakemake.

from snakemake.utils import min_version

from shapebias.driver import overrules
from shapebias.driver.workflow import Driver
from shapebias.spec import paths
from shapebias.study.tasks import outputs

min_version("9.27")


report: "workflow/report/workflow.rst"


DRIVER = Driver(workflow, config)
GRAPH = DRIVER.graph
shell.prefix(overrules.shell_prefix(workflow))
# Without `exec`, a job gets one second after SIGTERM instead of thirty.
JOB = 'exec "$SHAPEBIAS_PYTHON" -m shapebias.jobs {output:q}'
ENVIRONMENT = str(Path(workflow.basedir, "workflow/envs/shapebias.yaml"))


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


DRIVER.adopt_rules()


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

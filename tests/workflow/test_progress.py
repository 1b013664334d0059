"""What `shapebias run` shows, and the early report."""

import re
import subprocess
import sys

from support import job_counts


def run(study, *arguments):
    command = [sys.executable, "-m", "shapebias", "run", "--cores=2", *arguments]
    return subprocess.run(command, cwd=study.folder, capture_output=True, text=True)


def test_run_shows_progress_and_ends_with_the_answer_or_the_cause(finished):
    page = finished.folder / "results/report.html"
    page.unlink()
    shown = run(finished)
    assert re.search(r"^\[(\d+)/\1\] the report: \d+ s$", shown.stderr, re.M), shown.stderr
    assert not job_counts(shown.stderr)
    assert job_counts(max(finished.folder.glob(".snakemake/log/*")).read_text())["write_tables"]
    verdict = finished.table("tables/answer.csv").verdict[0]
    accuracy = float(finished.table("tables/summary.csv").base_accuracy[0])
    for result in (shown, run(finished)):
        *_, answer, report = result.stdout.splitlines()
        assert (answer.startswith(verdict), report) == (True, f"Report:  {page}")
        assert re.search(rf"^base +{accuracy:.1f}%", result.stdout, re.M)

    refused = run(finished, "no_such_target")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "no_such_target" in refused.stderr


def test_an_early_report_is_written_only_before_long_training(study):
    study.change(grid={"regimes": ["frozen", "base", "dann"]})
    assert "early_report" not in study.jobs()
    study.change(train={"image_size": 224, "max_epochs": 500, "patience": 500})
    listed = run(study, "-n").stdout
    assert job_counts(listed)["early_report"] == 1
    first = re.findall(r"regime=(\w+), setting=.*\s+priority: 1", listed)
    assert sorted(first) == ["base", "frozen"]
    inputs = re.search(r"rule early_report:\s+input: (.*)", listed)[1]
    assert set(re.findall(r"selected/\w+/\w+/(\w+)", inputs)) == {"frozen", "base"}

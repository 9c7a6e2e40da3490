"""The SLURM script, with stand-ins for scontrol and for popstrata, which takes a while to stop."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from popstrata.cli.arguments import parse

pytestmark = pytest.mark.skipif(not shutil.which("bash") or os.name == "nt", reason="needs bash and signals")

SCRIPT = Path(__file__).parents[1] / "scripts" / "slurm_job.sh"
RUN = [
    "run",
    "a b.bed",
    "--out",
    "my run",
    "-K",
    "3",
    "--memory=2G",
    "--checkpoint-every",
    "9",
    "--no-report",
]
STAND_INS = {
    "popstrata": """
        printf '%s\\n' "$@" > words
        trap 'sleep 0.1; touch saved; exit 143' TERM
        echo started
        while [[ -z $STATUS ]]; do sleep 0.01; done
        exit "$STATUS"
    """,
    "scontrol": '[[ -e saved ]] && echo "$@" > asked',
}


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in STAND_INS.items():
        Path(name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        Path(name).chmod(0o755)
    slurm = {"SLURM_JOB_ID": "77", "SLURM_CPUS_PER_TASK": "5", "SLURM_MEM_PER_NODE": "10000"}

    def submit(words, restarts="", status="", sent=None):
        own = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_RESTART_COUNT": restarts, "STATUS": status}
        with subprocess.Popen(["bash", SCRIPT, *words], env=slurm | own, stdout=subprocess.PIPE) as shell:
            if shell.stdout.readline() and sent:
                shell.send_signal(sent)
            return shell.wait()

    return submit


def given():
    return parse(Path("words").read_text().splitlines())


def test_it_saves_then_requeues_then_resumes_with_the_same_machine(job):
    machine = {"threads": 5, "memory": "2G", "checkpoint_every": 9, "no_report": True}
    assert job(RUN, sent=signal.SIGUSR1) == 0
    assert Path("asked").read_text() == "requeue 77\n"
    first = given()
    assert first == parse(RUN) | machine
    assert job(RUN, restarts="1", status="0") == 0
    assert given() == first
    Path("my run").mkdir()
    Path("my run", "run.json").touch()
    assert job(RUN, restarts="2", status="0") == 0
    assert given() == {"command": "resume", "folder": "my run"} | machine
    # A new job must not take over another run's folder.
    assert job(RUN, status="2") == 2
    assert given() == first
    Path("my run", "summary.json").touch()
    assert job(RUN, restarts="3", status="9") == 0
    assert job(RUN[:-1], restarts="3", status="0") == 0
    assert given() == {"command": "report", "folder": "my run"}


def test_other_commands_are_repeated(job):
    assert job(["pairs", "run1"], restarts="3", status="0") == 0
    assert given() == {"command": "pairs", "folder": "run1", "threads": 5, "memory": "8000M"}


@pytest.mark.parametrize(
    ("how", "status"),
    [
        ({"sent": signal.SIGTERM}, 143),
        ({"sent": signal.SIGUSR1, "restarts": "100"}, 143),
        ({"status": "1"}, 1),
    ],
)
def test_a_cancelled_endless_or_failed_job_is_not_requeued(job, how, status):
    assert job(RUN, **how) == status
    assert Path("saved").exists() == ("sent" in how)
    assert not Path("asked").exists()


@pytest.mark.parametrize("words", [[], ["demo"], RUN[:2], [*RUN, "--overwrite"]])
def test_what_could_not_be_resumed_is_refused(job, words):
    assert job(words) == 2
    assert not Path("words").exists()

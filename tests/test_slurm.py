"""Slurm, through its environment and through stand-ins for its commands."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from helpers import ROOT, SMALL, assert_same_weights, contents, script, stopping_at

from spinbayes.store.folder import RunFolder

STAND_INS = {
    "scontrol": 'echo "$@" >> "$(dirname "$0")/requeued"',
    "sacct": "true",
    # It skips its own options, and leaves its process's number for the test to signal.
    "srun": """
while [[ $1 == -* || $1 == *.out || $1 == *.err ]]; do shift; done
echo $$ > "$(dirname "$0")/pid"
exec "$@"
""",
    "sbatch": """
export SLURM_JOB_ID=7 SLURM_NTASKS=1 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_JOB_NUM_NODES=1
{ bash "$1"; [ -e "$(dirname "$0")/requeued" ] && SLURM_RESTART_COUNT=1 bash "$1"; } > "$(dirname "$0")/log" 2>&1 &
echo Submitted batch job 7""",
}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """The folder of the stand-ins, which is on the path."""
    (folder := tmp_path / "bin").mkdir()
    for name, text in STAND_INS.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder


def in_job(monkeypatch, **variables):
    for name, value in ({"JOB_ID": 7, "JOB_NAME": "job", "NTASKS": 1, "PROCID": 0} | variables).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


def test_a_fresh_run_never_loads_anothers_weights(commands, monkeypatch):
    alone = commands.train(SMALL)
    shutil.copy(commands.train(f"{SMALL} seed=1") / "checkpoints/last.ckpt", "hpc_ckpt_1.ckpt")
    in_job(monkeypatch)
    assert_same_weights(alone, commands.train(SMALL))


@pytest.mark.parametrize(
    "variables",
    [{"NTASKS": 4}, {"NTASKS": 4, "NTASKS_PER_NODE": 4}, {"NTASKS": 2, "STEP_NUM_TASKS": 2, "PROCID": 1, "LOCALID": 1}],
)
def test_each_task_of_an_allocation_can_be_a_run(commands, monkeypatch, variables):
    alone = commands.train(SMALL)
    in_job(monkeypatch, **variables)
    monkeypatch.setattr("lightning.pytorch.utilities.rank_zero_only.rank", variables.get("PROCID", 0))  # as on import
    run = commands.train(SMALL)
    assert commands.metrics(run) == commands.metrics(alone)
    assert list(run.glob("events.*"))


def test_tasks_that_do_not_match_the_devices_are_refused(commands, monkeypatch):
    in_job(monkeypatch, NTASKS=3, STEP_NUM_TASKS=3)
    assert "srun started 3 tasks" in commands.refusal(f"{SMALL} trainer.accelerator=cpu trainer.devices=2")


@pytest.mark.parametrize("sweep", ["", "-m seed=0,1"])
def test_a_warning_of_the_time_limit_requeues_the_job_into_its_own_folder(commands, monkeypatch, slurm, sweep):
    whole = commands.train(f"{sweep} {SMALL}")
    default_folder = f"{sweep} {SMALL} resume=null"  # which keeps the fixture from naming one
    in_job(monkeypatch, ARRAY_JOB_ID=7, ARRAY_TASK_ID=3)
    with stopping_at(5 if sweep else 1, signal.SIGUSR1):
        commands.refusal(default_folder)
    assert (slurm / "requeued").read_text() == "requeue 7_3\n"
    in_job(monkeypatch, RESTART_COUNT=1)
    commands.train(default_folder)
    (cut,) = commands.tmp_path.glob("outputs/*/*")
    assert_same_weights(*(folder / "1" if sweep else folder for folder in (whole, cut)))

    finished = contents(cut / "1" if sweep else cut)
    commands.train(default_folder)  # as when a later command of the job's script is pre-empted
    assert contents(cut / "1" if sweep else cut) == finished
    in_job(monkeypatch, JOB_ID=8)
    commands.train(default_folder)
    assert len(list(commands.tmp_path.glob("outputs/*/*"))) == 2


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


@pytest.mark.slow
def test_a_job_that_submitit_requeues_resumes(tmp_path, slurm):
    options = f"{SMALL} threads=1 trainer.max_steps=1500 trainer.val_check_interval=500"
    script("train.py", f"{options} run_dir=whole", cwd=tmp_path, check=True)
    command = [
        sys.executable,
        ROOT / "train.py",
        "-m",
        *options.split(),
        "hydra/launcher=submitit_slurm",
        "run_dir=cut",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as sweep:
        try:
            wait_for((tmp_path / "cut/0/checkpoints/last.ckpt").exists, sweep)
            for number in (signal.SIGCONT, signal.SIGTERM, signal.SIGUSR2):  # a pre-emption
                os.kill(int((slurm / "pid").read_text()), number)
            assert sweep.wait(timeout=300) == 0, sweep.communicate()
        finally:
            sweep.kill()
    assert (slurm / "requeued").read_text() == "requeue 7\n"
    assert pd.read_csv(tmp_path / "cut/summary.csv")["status"].tolist() == ["ok"]
    assert_same_weights(tmp_path / "whole", tmp_path / "cut/0")


@pytest.mark.slow
def test_ddp_under_srun_stops_together_and_resumes_when_requeued(tmp_path):
    options = f"{SMALL} threads=1 trainer.accelerator=cpu trainer.devices=2 trainer.max_steps=600"
    options += " trainer.val_check_interval=200"
    script("train.py", f"{options} run_dir=whole", cwd=tmp_path, check=True)

    def tasks(restarts):
        job = {"JOB_ID": os.getpid(), "NTASKS": 2, "STEP_NUM_TASKS": 2, "NODEID": 0, "RESTART_COUNT": restarts}
        return [
            subprocess.Popen(
                [sys.executable, ROOT / "train.py", *options.split()],
                cwd=tmp_path,
                env=os.environ | {f"SLURM_{k}": str(v) for k, v in (job | {"PROCID": rank, "LOCALID": rank}).items()},
            )
            for rank in range(2)
        ]

    first = tasks(0)
    wait_for(lambda: list(tmp_path.glob("outputs/*/*/checkpoints/last.ckpt")), first[0])
    first[1].terminate()
    assert all(task.wait(timeout=60) for task in first)
    (cut,) = tmp_path.glob("outputs/*/*")
    assert RunFolder(cut).read_checkpoint()["global_step"] < 600
    assert not any(task.wait(timeout=300) for task in tasks(1))
    assert list(tmp_path.glob("outputs/*/*")) == [cut]
    assert_same_weights(tmp_path / "whole", cut)

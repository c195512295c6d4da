"""What Slurm tells a process through its environment, and how a job asks to be requeued."""

import os
import subprocess

from spinbayes.errors import UserError


def task() -> int:
    return int(os.environ.get("SLURM_PROCID") or 0)


def tasks_of_step() -> int:
    """How many copies of this command `srun` started. SLURM_NTASKS says only how many the allocation has room for."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS") or 1)


def job_name(shared: bool = False) -> str | None:
    """The job and the task, which stay the same through a requeue. The first task stands for a `shared` run."""
    job = os.environ.get("SLURM_JOB_ID")
    return f"{job}.{0 if shared else task()}" if job else None


def was_requeued() -> bool:
    return "SLURM_JOB_ID" in os.environ and int(os.environ.get("SLURM_RESTART_COUNT") or 0) > 0


def requeue() -> None:
    """The first task speaks for the job."""
    if "SLURM_JOB_ID" in os.environ and task() == 0:
        job = os.environ["SLURM_JOB_ID"]
        if "SLURM_ARRAY_JOB_ID" in os.environ:  # one element has the array's own id, which would requeue them all
            job = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
        if subprocess.run(["scontrol", "requeue", job]).returncode:
            raise UserError(f"scontrol could not requeue job {job}")

"""Shell scripts that stand in for a Slurm cluster."""

import sys
from pathlib import Path

SBATCH = """#!/bin/bash
grep -q -- '--partition=gpu' "$1" || { echo 'invalid partition' >&2; exit 1; }
last=$(sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p' "$1")
(
    [ "$last" ] || { SLURM_JOB_ID=$$ bash "$1" >&2; echo "$$|COMPLETED|here"; }
    for task in $(seq 0 "${last:--1}"); do
        SLURM_JOB_ID=$$$task SLURM_ARRAY_JOB_ID=$$ SLURM_ARRAY_TASK_ID=$task bash "$1" >&2
        echo "$$_$task|COMPLETED|here"
    done
) >>"$(dirname "$0")/ended" 2>/dev/null &
echo "Submitted batch job $$"
"""
SRUN = f'#!/bin/bash\nwhile [ "$1" != "{sys.executable}" ]; do shift; done\nexec "$@"\n'
SACCT = '#!/bin/bash\necho "JobID|State|NodeList"; cat "$(dirname "$0")/ended" 2>/dev/null; true\n'


def install_slurm(folder: Path) -> None:
    for name, script in {"sbatch": SBATCH, "srun": SRUN, "sacct": SACCT}.items():
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)

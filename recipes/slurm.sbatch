#!/usr/bin/env bash
# Trains for as many time limits as it takes: sbatch recipes/slurm.sbatch RECIPE [OVERRIDE...]
# Two minutes before the limit SLURM signals the ranks. They save and exit with 75, and the job is queued again.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" trainctl fit "$@" --resume
status=$?
if [ "$status" = 75 ]; then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"

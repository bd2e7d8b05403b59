#!/usr/bin/env bash
# A Python job that outlasts preemptions and time limits. Its arguments are the command:
#
#   sbatch --ntasks 2 --gpus-per-node 2 --time 4:00:00 configs/slurm-python.sbatch python train.py
#
# Each task is a rank, and gets the variables that torchrun would set. A job is not requeued while
# the file STOP exists, or the one that STOP_FILE names; give the run that as its stop_file. Ask for
# more than two minutes of --time.
#
#SBATCH --job-name=fermata
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=USR2@60

# Never trap SIGTERM here. On scancel, this shell must die before it can requeue the job.
: "${1:?give the training command after this script}"
export MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}
export MASTER_PORT=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}

status=0
# shellcheck disable=SC2016 # Each task has its own values.
srun ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} bash -c \
  'RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS exec "$@"' rank "$@" ||
  status=$?

# The last task of an array has the id of the whole array.
job=$SLURM_JOB_ID
if [[ -n $SLURM_ARRAY_TASK_ID ]]; then job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID; fi

# Slurm doesn't requeue a job that ends within the grace time, or ahead of its limit, where SIGUSR2
# gives 140. A job that has been cancelled is no longer running. 75 is a save that has not reached a
# mirror.
if ((status == 143 || status == 140 || status == 75)) && [[ ! -e ${STOP_FILE:-STOP} ]] &&
  [[ $(squeue --noheader --jobs "$job" --format %T) == RUNNING ]]; then
  scontrol requeue "$job"
fi
exit "$status"

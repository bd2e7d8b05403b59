#!/usr/bin/env bash
# A training job that outlasts preemptions and time limits. Its arguments are the command:
#
#   sbatch --ntasks 2 --cpus-per-task 8 --time 4:00:00 configs/slurm.sbatch fermata -c my.yml
#
# Each task is a rank. To pause it, create the file STOP in the folder that it was submitted from,
# or the one that STOP_FILE names. Ask for more than two minutes of --time.
#
#SBATCH --job-name=fermata
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=USR2@60

# Never trap SIGTERM here. On scancel, this shell must die before it can requeue the job.
readonly paused=3
stop_file=${STOP_FILE:-STOP}
if [[ -e $stop_file ]]; then
  echo "Not starting, since '$stop_file' exists"
  exit "$paused"
fi

# Only a step of srun gets the signal when a preemption's grace time starts.
step=(srun ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"})
if ((${SLURM_NTASKS:-$SLURM_JOB_NUM_NODES} > 1)); then step+=("--mpi=${SLURM_MPI_TYPE:-pmix}"); fi
status=0
"${step[@]}" "${@:?give the training command after this script}" \
  --stop-exit-code 143 --stop-file "$stop_file" --stop-file-exit-code "$paused" || status=$?

# The last task of an array has the id of the whole array.
job=$SLURM_JOB_ID
if [[ -n $SLURM_ARRAY_TASK_ID ]]; then job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID; fi

# Slurm doesn't requeue a job that ends within the grace time, or ahead of its limit. 140 is from a
# SIGUSR2 that came before the program could catch it. A cancel may reach another node's ranks ahead
# of this shell, but the job is no longer running then. 75 is a save that has not reached a mirror.
if ((status == 143 || status == 140 || status == 75)) && [[ ! -e $stop_file ]] &&
  [[ $(squeue --noheader --jobs "$job" --format %T) == RUNNING ]]; then
  scontrol requeue "$job"
fi
exit "$status"

#!/usr/bin/env bash
#SBATCH --job-name=auditor
#SBATCH --ntasks=32
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
#
# Usage, from a folder that all nodes share: sbatch slurm.sh SOURCE STORE [OPTION...]
# For a nightly gate, which is red only while a fault stands, add: --config nightly.toml
# Submitted again after a time-out, it goes on from the finished shards.
set -euo pipefail

corpus=$1
store=$2
shift 2
scheduler_file=$PWD/scheduler-$SLURM_JOB_ID.json
rm -f "$scheduler_file"  # a requeued job keeps its id
# The workers are on other nodes, so the scheduler has to listen on this node's address. dask has no
# authentication: use this only on a network that you trust.
host=${SLURMD_NODENAME:?}

dask scheduler --host "$host" --port 0 --no-dashboard --dashboard-address 127.0.0.1:0 \
    --scheduler-file "$scheduler_file" &
scheduler=$!
srun dask worker --scheduler-file "$scheduler_file" --nthreads 1 --memory-limit 2GB --no-dashboard \
    --dashboard-address 127.0.0.1:0 --local-directory "${TMPDIR:-/tmp}" &
workers=$!
trap 'kill "$workers" "$scheduler" || true; wait; rm -f "$scheduler_file"' EXIT

auditor scan "$corpus" --out "$store" --scheduler-file "$scheduler_file" "$@"

#!/bin/bash
# Runs one fiberhil command on a Dask cluster of this job's tasks. Submit it from a shared folder:
#   sbatch --ntasks=64 cluster.sbatch generate edfa-itst --count 10000000 -o shards
# INTERFACE names the network to use, such as ib0.
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
set -eu

private=$(mktemp -d "$PWD/.dask-XXXXXX")
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -r "$private"' EXIT

# Dask runs whatever code reaches it, so only the holders of this key may connect.
openssl req -x509 -newkey rsa:2048 -nodes -days 90 -subj /CN=fiberhil \
    -keyout "$private/key.pem" -out "$private/cert.pem" 2>/dev/null
comm=DASK_DISTRIBUTED__COMM
export ${comm}__REQUIRE_ENCRYPTION=True ${comm}__TLS__CA_FILE="$private/cert.pem"
for role in SCHEDULER WORKER CLIENT; do
    export ${comm}__TLS__${role}__CERT="$private/cert.pem" ${comm}__TLS__${role}__KEY="$private/key.pem"
done

export DASK_LOGGING__DISTRIBUTED=warning OPENBLAS_NUM_THREADS=1
both=(--scheduler-file "$private/scheduler.json" --protocol tls ${INTERFACE:+--interface "$INTERFACE"}
      --no-dashboard --dashboard-address 127.0.0.1:0)
dask scheduler --port 0 "${both[@]}" &
until [ -s "$private/scheduler.json" ]; do kill -0 $!; sleep 1; done
srun --no-kill dask worker --nthreads 1 --memory-limit 0 "${both[@]}" &

fiberhil "$@" --scheduler "$private/scheduler.json"

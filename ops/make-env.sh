#!/bin/sh
# Prints a .env for docker-compose.yml, with new secrets:  (umask 077; ops/make-env.sh > .env)
set -eu

for name in POSTGRES_PASSWORD REDIS_PASSWORD S3_ACCESS_KEY S3_SECRET_KEY METRICS_TOKEN \
    GRAFANA_PASSWORD; do
    echo "$name=$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')"
done
if nvidia-smi -L >/dev/null 2>&1; then
    printf 'COMPOSE_PROFILES=gpu\nMODEL=whisper-large-v3\n'
else
    printf 'COMPOSE_PROFILES=cpu\nMODEL=parakeet-v3\nSECOND_MODEL=whisper-base\n'
    # OpenMP threads that spin while idle would starve the other engine.
    echo OMP_WAIT_POLICY=PASSIVE
fi

# Needs a .env, which ops/make-env.sh writes. Settings go there too. See docs/deployment.md.
name: omnispool

x-settings: &settings
  OMNISPOOL_CATALOGUE: /etc/omnispool/models.toml # in .env it is the file on the host
  GRAFANA_PASSWORD: "" # .env would hand it to every part
  OMNISPOOL_METRICS_HOST: 0.0.0.0
  OMNISPOOL_METRICS_PORT: "9400"
  OMNISPOOL_METRICS_TOKEN: ${METRICS_TOKEN:?run ops/make-env.sh} # as Prometheus is given it

x-model-file: &model-file
  type: bind
  source: ${OMNISPOOL_CATALOGUE:-./ops/kubernetes/models.toml}
  target: /etc/omnispool/models.toml
  read_only: true

x-part: &part
  build:
    context: .
    dockerfile: api/Dockerfile
  # Files, since a `${…}` here would take a local stack's settings from the shell.
  env_file: [ops/compose.env, { path: .env, required: false }]
  environment: *settings
  volumes: [*model-file]
  init: true
  stop_grace_period: ${STOP_GRACE_PERIOD:-45s} # longer than OMNISPOOL_DRAIN_SECONDS
  restart: unless-stopped
  depends_on:
    migrate:
      condition: service_completed_successfully

x-worker: &worker
  <<: *part
  command: [worker, --model, "${MODEL:-whisper-base}"]
  environment:
    <<: *settings
    HF_TOKEN: ${HF_TOKEN:-}
  volumes: ["models:/models", *model-file]
  shm_size: 4gb # vLLM's processes talk through shared memory
  healthcheck:
    test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9400/readyz')"]
    interval: 15s
    start_period: 30m # the first start downloads the weights

services:
  postgres:
    image: pgvector/pgvector:0.8.7-pg18-trixie
    command:
      - postgres
      - --max_connections=200
      - --shared_buffers=256MB
      - --random_page_cost=1.1
      - --jit=off
      # Users' values would outlive their erasure in the log. An error's details quote whole rows.
      - --log_error_verbosity=terse
      - --log_min_error_statement=panic
    environment:
      POSTGRES_USER: omnispool
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ops/make-env.sh}
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 512mb
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, omnispool]
      interval: 3s
      retries: 40

  redis:
    image: redis:8.8.0
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD:?run ops/make-env.sh}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run ops/make-env.sh}
    volumes: ["redis:/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 3s
      retries: 40

  seaweedfs:
    image: chrislusf/seaweedfs:4.48
    # Its gRPC ports need no password, and one of them is opened wherever S3's port is.
    network_mode: none
    logging: { driver: none } # it names objects, and would keep the names of erased ones
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.localSocket=/data/s3.sock
      - -s3.port.iceberg=0
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=10000
    environment:
      AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run ops/make-env.sh}
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run ops/make-env.sh}
    volumes: ["s3:/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 3s
      retries: 40

  s3:
    image: nginx:1.30.0-alpine
    ports: ["127.0.0.1:8333:8333"] # to put files into the `media` bucket
    volumes: ["s3:/data:ro", "./ops/nginx/s3-port.conf:/etc/nginx/nginx.conf:ro"]
    restart: unless-stopped
    depends_on:
      seaweedfs: { condition: service_healthy }
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 3s
      retries: 40

  migrate:
    <<: *part
    command: [migrate, --create-bucket, "${OMNISPOOL_S3_BUCKET:-omnispool}", --create-bucket, media]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
      s3: { condition: service_healthy }

  api:
    <<: *part
    command: [api, --host, 0.0.0.0, --port, "8000"]
    ports: ["${API_ADDRESS:-127.0.0.1}:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s

  scheduler:
    <<: *part
    command: [scheduler]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9400/healthz')"]
      interval: 10s

  worker:
    <<: *worker
    profiles: [gpu]
    build: { context: ., dockerfile: worker/Dockerfile, target: gpu }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  worker-cpu: &worker-cpu
    <<: *worker
    profiles: [cpu]
    build: { context: ., dockerfile: worker/Dockerfile, target: cpu }
    networks:
      default:
        aliases: [worker] # the name that Prometheus finds workers by

  # For what MODEL cannot do, such as the languages that Parakeet lacks. It runs on the CPU, since
  # vLLM would claim most of a GPU. Beside the profile `gpu`, it needs the profile `second`.
  second-worker:
    <<: *worker-cpu
    profiles: [cpu, second]
    command: [worker, --model, "${SECOND_MODEL:-}"]
    deploy:
      replicas: "0${SECOND_MODEL:+1}" # none unless SECOND_MODEL is set

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    volumes: ["./ops/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [metrics_token]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ops/make-env.sh}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./ops/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./ops/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s

secrets:
  metrics_token:
    environment: METRICS_TOKEN

volumes:
  postgres:
  redis:
  s3:
  models:
  prometheus:
  grafana:

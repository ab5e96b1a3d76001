global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: omnispool-api
    authorization:
      credentials_file: /run/secrets/metrics_token
    static_configs:
      - targets: ["api:8000"]

  - job_name: omnispool-scheduler
    authorization:
      credentials_file: /run/secrets/metrics_token
    dns_sd_configs:
      - { names: [scheduler], type: A, port: 9400 }

  - job_name: omnispool-worker
    authorization:
      credentials_file: /run/secrets/metrics_token
    dns_sd_configs:
      - { names: [worker], type: A, port: 9400 }

apiVersion: 1
providers:
  - name: omnispool
    type: file
    options:
      path: /etc/grafana/dashboards

apiVersion: 1
providers:
  - name: Stepwire
    type: file
    options:
      path: /etc/grafana/dashboards

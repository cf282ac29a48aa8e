apiVersion: 1
providers:
  - name: mcp-memory
    type: file
    folder: mcp-memory
    options:
      path: /etc/grafana/dashboards

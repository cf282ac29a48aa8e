# Grafana fills in the variables, from settings.env and the secrets.
apiVersion: 1
datasources:
  - name: mcp-memory
    uid: mcp-memory
    type: grafana-postgresql-datasource
    access: proxy
    url: $GRAFANA_DB_ADDRESS
    user: $GRAFANA_DB_USER
    editable: false
    jsonData:
      database: $GRAFANA_DB_NAME
      sslmode: $GRAFANA_DB_SSLMODE
      postgresVersion: 1500
      maxOpenConns: 4
      maxIdleConns: 2
    secureJsonData:
      password: $GRAFANA_DB_PASSWORD

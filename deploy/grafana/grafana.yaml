# All that it shows is provisioned, so it keeps nothing on disk.
apiVersion: v1
kind: Service
metadata:
  name: grafana
spec:
  selector: { app.kubernetes.io/name: grafana }
  ports:
    - { name: http, port: 3000, targetPort: http }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: grafana
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: grafana }
  template:
    metadata:
      labels:
        app.kubernetes.io/name: grafana
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 472
        runAsGroup: 472
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # It fails, and is run again, until the store has been migrated. Grafana itself never has POSTGRES_DSN.
        - name: grafana-role
          image: postgres:17
          command: [psql, --file=/run/grafana/role.sql, $(POSTGRES_DSN)]
          envFrom:
            - configMapRef: { name: grafana }
          env:
            - name: POSTGRES_DSN
              valueFrom:
                secretKeyRef: { name: mcp-memory, key: POSTGRES_DSN }
            - name: GRAFANA_DB_PASSWORD
              valueFrom:
                secretKeyRef: { name: mcp-memory, key: GRAFANA_DB_PASSWORD }
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: provisioning, mountPath: /run/grafana/role.sql, subPath: role.sql }
      containers:
        - name: grafana
          image: grafana/grafana:12.4.14
          envFrom:
            - configMapRef: { name: grafana }
          env:
            - name: GF_SECURITY_ADMIN_PASSWORD
              valueFrom:
                secretKeyRef: { name: mcp-memory, key: GRAFANA_ADMIN_PASSWORD }
            - name: GRAFANA_DB_PASSWORD
              valueFrom:
                secretKeyRef: { name: mcp-memory, key: GRAFANA_DB_PASSWORD }
          ports:
            - { name: http, containerPort: 3000 }
          readinessProbe:
            httpGet: { path: /api/health, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - name: provisioning
              mountPath: /etc/grafana/provisioning/datasources/datasource.yaml
              subPath: datasource.yaml
            - name: provisioning
              mountPath: /etc/grafana/provisioning/dashboards/provider.yaml
              subPath: provider.yaml
            - { name: dashboards, mountPath: /etc/grafana/dashboards }
            - { name: data, mountPath: /var/lib/grafana }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: provisioning
          configMap: { name: grafana-provisioning }
        - name: dashboards
          configMap: { name: grafana-dashboards }
        - name: data
          emptyDir: {}
        - name: tmp
          emptyDir: {}

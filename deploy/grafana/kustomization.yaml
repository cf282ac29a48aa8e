# Optional. It goes beside the base or any overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mcp-memory
resources:
  - grafana.yaml
configMapGenerator:
  - name: grafana
    envs: [settings.env]
  - name: grafana-provisioning
    files: [datasource.yaml, provider.yaml, role.sql]
  - name: grafana-dashboards
    files:
      - dashboards/retrieval-quality.json
      - dashboards/router-overview.json
      - dashboards/steward-health.json

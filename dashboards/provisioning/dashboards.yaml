# For Grafana's provisioning/dashboards/. Put the files of dashboards/grafana/ at the path below.
apiVersion: 1

providers:
  - name: loop-guard
    folder: Loop guard
    type: file
    options:
      path: /etc/grafana/loop-guard

{{- if eq .Values.mode "gateway" }}
{{- $gateway := .Values.gateway }}
{{- $name := printf "%s-vaultproxy-metrics" .Release.Name }}
{{- if $gateway.serviceMonitor.enabled }}
# Apart from the proxy's Service, which may be a load balancer's.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {vaultproxy/metrics: {{ quote .Release.Name }}}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "vaultproxy.selector" . | nindent 4 }}
  ports:
    - {name: monitor, port: 9090}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson $gateway.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {vaultproxy/metrics: {{ quote .Release.Name }}}
  endpoints:
    - {port: monitor, path: /metrics, interval: {{ quote $gateway.serviceMonitor.interval }}}
{{- end }}
{{- if $gateway.alerts.enabled }}
{{- $ours := printf "namespace=%q,pod=~\"%s-vaultproxy-.*\"" .Release.Namespace .Release.Name }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}-vaultproxy
  labels: {{ toJson $gateway.alerts.labels }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "$OURS" $ours | nindent 2 }}
{{- end }}
{{- end }}

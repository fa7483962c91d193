{{- if eq .Values.mode "gateway" }}
{{- $gateway := .Values.gateway }}
{{- $name := printf "%s-vaultproxy" .Release.Name }}
{{- $host := $gateway.clusterIP | default (printf "%s.%s.svc" $name .Release.Namespace) }}
{{- $any := ternary "[::]" "0.0.0.0" $gateway.ipv6 }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
data:
  config.yaml: |
    listen: "{{ $any }}:8080"
    advertise: "{{ ternary (printf "[%s]" $host) $host (contains ":" $host) }}:8080"
    control:
      address: "{{ $any }}:8444"
      tls: {cert_file: /etc/vaultproxy/tls/tls.crt, key_file: /etc/vaultproxy/tls/tls.key}
    store:
      url: {{ quote $gateway.store.url }}
      {{- if $gateway.store.passwordSecret }}
      password_file: /etc/vaultproxy/store/password
      {{- end }}
    {{- include "vaultproxy.policy" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: {{ int $gateway.replicas }}
  selector:
    matchLabels: {{- include "vaultproxy.selector" . | nindent 6 }}
  template:
    metadata: {{- include "vaultproxy.podMetadata" . | nindent 6 }}
    spec:
      {{- include "vaultproxy.podSettings" . | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 61337
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "vaultproxy.selector" . | nindent 14 }}
      containers:
        - readinessProbe:
            httpGet: {path: /readyz, port: 9090}
            periodSeconds: 2
          # The Service stops sending connections before the listeners close.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- include "vaultproxy.container" . | nindent 10 }}
            - {name: vaultproxy-key, mountPath: /run/vaultproxy/key, readOnly: true}
            - {name: vaultproxy-tls, mountPath: /etc/vaultproxy/tls, readOnly: true}
            {{- if $gateway.store.passwordSecret }}
            - {name: vaultproxy-store, mountPath: /etc/vaultproxy/store, readOnly: true}
            {{- end }}
      volumes:
        {{- include "vaultproxy.volumes" . | nindent 8 }}
        - name: vaultproxy-key
          secret: {secretName: {{ quote $gateway.keySecret }}, defaultMode: 0440}
        - name: vaultproxy-tls
          secret: {secretName: {{ quote $gateway.control.tlsSecret }}, defaultMode: 0440}
        {{- with $gateway.store.passwordSecret }}
        - name: vaultproxy-store
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  {{- with $gateway.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "vaultproxy.selector" . | nindent 4 }}
  ports:
    - {name: proxy, port: 8080}
    - {name: control, port: 8444}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "vaultproxy.selector" . | nindent 6 }}
{{- end }}

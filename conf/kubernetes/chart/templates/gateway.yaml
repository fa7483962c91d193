{{- if eq .Values.mode "gateway" }}
{{- $gateway := .Values.gateway }}
{{- $name := printf "%s-vaultproxy" .Release.Name }}
{{- $host := $gateway.clusterIP | default (printf "%s.%s.svc" $name .Release.Namespace) }}
{{- $any := ternary "[::]" "0.0.0.0" $gateway.ipv6 }}
{{- $parts := include "vaultproxy.parts" . | fromJson }}
{{- $proxy := last $parts.sidecar.initContainers }}
{{- $sidecarOnly := list "vaultproxy-policy" "vaultproxy-key" "vaultproxy-trust" }}
{{- $reviews := include "vaultproxy.reviewsTokens" . }}
{{- if and $reviews (not $gateway.tls.enabled) }}
{{- fail "pods send their tokens only over TLS, so a policy with `kubernetes` needs gateway.tls.enabled" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
data:
  config.yaml: |
    {{- if not $gateway.tls.enabled }}
    listen: "{{ $any }}:8080"
    {{- else }}
    listen:
      - address: "{{ $any }}:8080"
        {{- if $gateway.tls.secret }}
        tls: {cert_file: /etc/vaultproxy/proxy-tls/tls.crt, key_file: /etc/vaultproxy/proxy-tls/tls.key}
        {{- else }}
        tls: true
        {{- end }}
    {{- end }}
    advertise: "{{ ternary (printf "[%s]" $host) $host (contains ":" $host) }}:{{ int $gateway.service.port }}"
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
  {{- if not $gateway.autoscaling.enabled }}
  replicas: {{ int $gateway.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "vaultproxy.selector" . | nindent 6 }}
  template:
    metadata: {{- include "vaultproxy.podMetadata" . | nindent 6 }}
    spec:
      {{- include "vaultproxy.podSettings" . | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        fsGroup: {{ .Values.fsGroup | default 61337 | int }}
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
          {{- /* A replica waits for a database that is away, and a restart would not help it. */}}
          {{- $_ := set $proxy.startupProbe.httpGet "path" "/healthz" }}
          {{- omit $proxy "restartPolicy" "args" "ports" "volumeMounts" | toYaml | nindent 10 }}
          args: {{ without $proxy.args "--export-trust=/run/vaultproxy/trust" | toJson }}
          ports:
            - {name: monitor, containerPort: 9090}
            - {name: proxy, containerPort: 8080}
            - {name: control, containerPort: 8444}
          volumeMounts:
            - {name: vaultproxy-policy, mountPath: /etc/vaultproxy/policy, readOnly: true}
            {{- range $proxy.volumeMounts }}
            {{- if not (has .name $sidecarOnly) }}
            - {{ toJson . }}
            {{- end }}
            {{- end }}
            {{- if $gateway.tls.secret }}
            - {name: vaultproxy-proxy-tls, mountPath: /etc/vaultproxy/proxy-tls, readOnly: true}
            {{- end }}
            {{- if $reviews }}
            - {name: vaultproxy-api, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- end }}
            - {name: vaultproxy-key, mountPath: /run/vaultproxy/key, readOnly: true}
            - {name: vaultproxy-tls, mountPath: /etc/vaultproxy/tls, readOnly: true}
            {{- if $gateway.store.passwordSecret }}
            - {name: vaultproxy-store, mountPath: /etc/vaultproxy/store, readOnly: true}
            {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: vaultproxy-policy
          configMap: {name: {{ $name }}}
        {{- range $parts.sidecar.volumes }}
        {{- if not (has .name $sidecarOnly) }}
        - {{ toJson . }}
        {{- end }}
        {{- end }}
        {{- with $gateway.tls.secret }}
        - name: vaultproxy-proxy-tls
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
        {{- if $reviews }}
        - name: vaultproxy-api
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        {{- end }}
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
  {{- with $gateway.service.labels }}
  labels: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $gateway.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- omit $gateway.service "labels" "annotations" "port" | toYaml | nindent 2 }}
  {{- with $gateway.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "vaultproxy.selector" . | nindent 4 }}
  ports:
    - {name: proxy, port: {{ int $gateway.service.port }}, targetPort: 8080}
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
{{- if $gateway.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ int $gateway.autoscaling.minReplicas }}
  maxReplicas: {{ int $gateway.autoscaling.maxReplicas }}
  metrics:
    - type: ContainerResource
      containerResource:
        name: cpu
        container: vaultproxy
        target:
          type: Utilization
          averageUtilization: {{ int $gateway.autoscaling.targetCPUUtilizationPercentage }}
{{- end }}
{{- end }}

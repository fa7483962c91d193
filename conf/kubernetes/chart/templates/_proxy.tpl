{{/* What both modes share. */}}

{{- define "vaultproxy.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "vaultproxy.selector" -}}
app.kubernetes.io/name: vaultproxy
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The end of the policy file. */}}
{{- define "vaultproxy.policy" -}}
monitor: "[::]:9090"
workers: {{ int .Values.workers }}
audit: {output: stdout}

{{ trim .Values.policy }}
{{- end }}

{{- define "vaultproxy.podMetadata" -}}
labels:
  {{- merge (include "vaultproxy.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 2 }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if or (eq .Values.mode "gateway") (eq .Values.workload.kind "Deployment") }}
{{- /* A running pod would ignore a change to these, so one replaces the pods. */}}
{{- $fixed := list (include "vaultproxy.rules" .) .Values.sidecar .Values.workers
    .Values.gateway.store .Values.gateway.ipv6 }}
{{- $_ := set $annotations "vaultproxy/read-at-start" (toJson $fixed | sha256sum) }}
{{- end }}
{{- with $annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "vaultproxy.podSettings" -}}
automountServiceAccountToken: false
enableServiceLinks: false
shareProcessNamespace: false
terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
{{- with .Values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The proxy's container. It ends inside volumeMounts, to which each mode adds. */}}
{{- define "vaultproxy.container" -}}
name: vaultproxy
image: {{ include "vaultproxy.image" . | quote }}
args:
  - serve
  - --init
  {{- if .Values.credentialsSecret }}
  - --apply=/etc/vaultproxy/credentials/credentials.yaml
  {{- end }}
  {{- if eq .Values.mode "sidecar" }}
  - --export-trust=/run/vaultproxy/trust
  {{- end }}
securityContext:
  runAsUser: 61337
  runAsGroup: 61337
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
ports:
  - {name: monitor, containerPort: 9090}
  {{- if eq .Values.mode "gateway" }}
  - {name: proxy, containerPort: 8080}
  - {name: control, containerPort: 8444}
  {{- end }}
startupProbe:
  httpGet: {path: /readyz, port: 9090}
  periodSeconds: 1
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /healthz, port: 9090}
  timeoutSeconds: 5
resources: {{- toYaml .Values.resources | nindent 2 }}
volumeMounts:
  - {name: vaultproxy-policy, mountPath: /etc/vaultproxy/policy, readOnly: true}
  {{- if .Values.filesConfigMap }}
  - {name: vaultproxy-files, mountPath: /etc/vaultproxy/files, readOnly: true}
  {{- end }}
  {{- if .Values.credentialsSecret }}
  - {name: vaultproxy-credentials, mountPath: /etc/vaultproxy/credentials, readOnly: true}
  {{- end }}
  {{- if .Values.identityTokens }}
  - {name: vaultproxy-identity, mountPath: /var/run/secrets/tokens, readOnly: true}
  {{- end }}
  - {name: vaultproxy-state, mountPath: /var/lib/vaultproxy}
{{- end }}

{{- define "vaultproxy.volumes" -}}
- name: vaultproxy-policy
  configMap: {name: {{ .Release.Name }}-vaultproxy}
{{- with .Values.filesConfigMap }}
- name: vaultproxy-files
  configMap: {name: {{ quote . }}}
{{- end }}
{{- with .Values.credentialsSecret }}
- name: vaultproxy-credentials
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- with .Values.identityTokens }}
- name: vaultproxy-identity
  projected:
    sources:
      {{- range . }}
      - serviceAccountToken: {{- toYaml . | nindent 10 }}
      {{- end }}
{{- end }}
- name: vaultproxy-state
  emptyDir: {}
{{- end }}

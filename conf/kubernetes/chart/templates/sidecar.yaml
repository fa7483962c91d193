{{- if eq .Values.mode "sidecar" }}
{{- $workload := .Values.workload }}
{{- $parts := include "vaultproxy.parts" . | fromJson }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-vaultproxy
data:
  config.yaml: |
    {{- include "vaultproxy.sidecarPolicy" (list . .Values.sidecar.session) | nindent 4 }}
  rules.nft: |
    {{- include "vaultproxy.rules" . | nindent 4 }}
---
{{- if eq $workload.kind "Job" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name | quote }}
spec:
  backoffLimit: 0
{{- else }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
spec:
  replicas: {{ int $workload.replicas }}
  selector:
    matchLabels: {{- include "vaultproxy.selector" . | nindent 6 }}
{{- end }}
  template:
    metadata: {{- include "vaultproxy.podMetadata" . | nindent 6 }}
    spec:
      {{- if eq $workload.kind "Job" }}
      restartPolicy: Never
      {{- end }}
      {{- include "vaultproxy.podSettings" . | nindent 6 }}
      {{- $security := dict "runAsUser" (int $workload.user) "runAsGroup" (int $workload.user) }}
      {{- with .Values.fsGroup }}{{ $_ := set $security "fsGroup" (int .) }}{{ end }}
      securityContext: {{- merge $security $parts.securityContext | toYaml | nindent 8 }}
      initContainers: {{- toYaml $parts.sidecar.initContainers | nindent 8 }}
      containers:
        {{- /* They share the pod's network, so each is a workload. */}}
        {{- range prepend .Values.extraContainers (merge (dict "name" "workload") $workload.container) }}
        {{- if .securityContext }}
        {{- fail (printf "extraContainers: the rules depend on the securityContext of %s; leave it out" .name) }}
        {{- end }}
        {{- $taken := dict }}
        {{- range .env }}{{ $_ := set $taken .name true }}{{ end }}
        {{- $ours := list }}
        {{- range $parts.workload.env }}
        {{- if not (hasKey $taken .name) }}{{ $ours = append $ours . }}{{ end }}
        {{- end }}
        {{- range .volumeMounts }}
        {{- if hasPrefix "vaultproxy-" .name }}{{ fail (printf "a workload may not mount %s" .name) }}{{ end }}
        {{- end }}
        - {{- omit . "env" "volumeMounts" | toYaml | nindent 10 }}
          securityContext: {{- toYaml $parts.workload.securityContext | nindent 12 }}
          volumeMounts:
            {{- concat $parts.workload.volumeMounts (.volumeMounts | default list) | toYaml | nindent 12 }}
          env: {{- concat $ours (.env | default list) | toYaml | nindent 12 }}
        {{- end }}
      volumes: {{- concat $parts.sidecar.volumes $workload.volumes | toYaml | nindent 8 }}
{{- end }}

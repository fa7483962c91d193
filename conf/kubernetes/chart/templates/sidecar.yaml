{{- if eq .Values.mode "sidecar" }}
{{- $workload := .Values.workload }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-vaultproxy
data:
  config.yaml: |
    listen:
      - address: 127.0.0.1:8080
        session:
          {{- toYaml .Values.sidecar.session | nindent 10 }}
          {{- if .Values.sidecar.transparent }}
          transparent:
            dns: ["127.0.0.1:8053", "[::1]:8053"]
            connect: ["127.0.0.1:8081", "[::1]:8081"]
          {{- end }}
    {{- include "vaultproxy.policy" . | nindent 4 }}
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
      securityContext:
        runAsUser: {{ int $workload.user }}
        runAsGroup: {{ int $workload.user }}
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: vaultproxy-rules
          image: {{ include "vaultproxy.image" . | quote }}
          command: [nft, --file, /etc/vaultproxy/policy/rules.nft]
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            runAsNonRoot: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: vaultproxy-policy, mountPath: /etc/vaultproxy/policy, readOnly: true}
        - restartPolicy: Always
          {{- include "vaultproxy.container" . | nindent 10 }}
            - {name: vaultproxy-key, mountPath: /run/vaultproxy/key}
            - {name: vaultproxy-trust, mountPath: /run/vaultproxy/trust}
      containers:
        - name: workload
          {{- omit $workload.container "env" "volumeMounts" | toYaml | nindent 10 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: vaultproxy-trust, mountPath: /run/vaultproxy/trust, readOnly: true}
            {{- with $workload.container.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            {{- $theirs := $workload.container.env | default list }}
            {{- $taken := dict }}
            {{- range $theirs }}{{ $_ := set $taken .name true }}{{ end }}
            {{- $ours := list }}
            {{- range include "vaultproxy.environment" . | fromYamlArray }}
            {{- if not (hasKey $taken .name) }}{{ $ours = append $ours . }}{{ end }}
            {{- end }}
            {{- concat $ours $theirs | toYaml | nindent 12 }}
      volumes:
        {{- include "vaultproxy.volumes" . | nindent 8 }}
        - name: vaultproxy-key
          emptyDir: {{ ternary "{}" "{medium: Memory}" .Values.sidecar.keyOnDisk }}
        - name: vaultproxy-trust
          emptyDir: {}
        {{- with $workload.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}

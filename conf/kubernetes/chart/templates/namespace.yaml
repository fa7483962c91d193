{{- if eq .Values.mode "namespace" }}
{{- $gateway := .Values.namespace.gateway }}
{{- $profiles := (fromYaml .Values.policy).profiles }}
{{- if not (or $profiles $gateway.url) }}
{{- fail "give `policy`, with profiles, for sidecars; or namespace.gateway.url for a shared gateway" }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "runtimeClassName" "priorityClassName"
    "fsGroup" "extraContainers" "podLabels" "podAnnotations" "serviceAccountName" }}
{{- if get $.Values $key }}
{{- fail (printf "mode namespace makes no pod; set %s in your own pods" $key) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: vaultproxy
data:
  {{- range $profile, $_ := $profiles }}
  {{- $session := merge (dict "profile" $profile) $.Values.sidecar.session }}
  {{ printf "%s.yaml" $profile | quote }}: |
    {{- include "vaultproxy.sidecarPolicy" (list $ $session) | nindent 4 }}
  {{- end }}
  rules.nft: |
    {{- include "vaultproxy.rules" . | nindent 4 }}
  {{- with $gateway.ca }}
  gateway-ca.pem: {{ toJson . }}
  {{- end }}
{{- if $gateway.url }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vaultproxy
spec: {{- (include "vaultproxy.parts" . | fromJson).networkPolicy | toYaml | nindent 2 }}
{{- end }}
{{- end }}

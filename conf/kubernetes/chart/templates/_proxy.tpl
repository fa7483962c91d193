{{/* What the modes share. */}}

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
    .Values.gateway.store .Values.gateway.ipv6 .Values.gateway.tls }}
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
{{- with include "vaultproxy.serviceAccount" . }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "runtimeClassName" "priorityClassName" }}
{{- with get $.Values $key }}
{{ toYaml (dict $key .) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty if the gateway's policy knows pods by their identity. */}}
{{- define "vaultproxy.reviewsTokens" -}}
{{- if and (eq .Values.mode "gateway") (fromYaml .Values.policy).kubernetes }}yes{{ end }}
{{- end }}

{{- define "vaultproxy.serviceAccount" -}}
{{- if .Values.serviceAccountName }}{{ .Values.serviceAccountName }}
{{- else if include "vaultproxy.reviewsTokens" . }}{{ .Release.Name }}-vaultproxy
{{- end }}
{{- end }}

{{/* The nftables rules of a pod with a sidecar. */}}
{{- define "vaultproxy.rules" -}}
{{- $inbound := "" }}
{{- with .Values.workload.inboundPorts }}
{{- $inbound = printf "    tcp sport { %s } ct direction reply accept\n" (join ", " .) }}
{{- end }}
{{- .Files.Get "files/rules.nft" | replace "    # Inbound ports.\n" $inbound | trim }}
{{- if .Values.sidecar.transparent }}

{{ .Files.Get "files/transparent.nft" | trim }}
{{- end }}
{{- end }}

{{/* A sidecar's whole policy. It takes a list of the root and the session. */}}
{{- define "vaultproxy.sidecarPolicy" -}}
{{- $root := first . -}}
listen:
  - address: 127.0.0.1:8080
    session:
      {{- toYaml (last .) | nindent 6 }}
      {{- if $root.Values.sidecar.transparent }}
      transparent:
        dns: ["127.0.0.1:8053", "[::1]:8053"]
        connect: ["127.0.0.1:8081", "[::1]:8081"]
      {{- end }}
{{ include "vaultproxy.policy" $root }}
{{- end }}

{{/* files/pod.yaml, with what the values add to the proxy. At admission, $PROFILE stays blank. */}}
{{- define "vaultproxy.parts" -}}
{{- $shared := eq .Values.mode "namespace" }}
{{- $gateway := .Values.namespace.gateway }}
{{- $parts := .Files.Get "files/pod.yaml" | fromYaml | toJson
    | replace "$IMAGE" (include "vaultproxy.image" .)
    | replace "$CONFIG_MAP" (ternary "vaultproxy" (printf "%s-vaultproxy" .Release.Name) $shared)
    | replace "$POLICY_KEY" (ternary "$PROFILE.yaml" "config.yaml" $shared)
    | replace "$SECRET" .Values.credentialsSecret
    | replace "$GATEWAY_URL" $gateway.url
    | replace "$GATEWAY_NAMESPACE" (include "vaultproxy.gatewayNamespace" .) | fromJson }}
{{- if regexMatch `(?i)"postgres(ql)?://` (toJson (fromYaml .Values.policy).profiles) }}
{{- $_ := set $parts.workload "env" (concat $parts.postgres.env $parts.workload.env) }}
{{- end }}
{{- $proxy := last $parts.sidecar.initContainers }}
{{- $mounts := $proxy.volumeMounts }}
{{- $volumes := $parts.sidecar.volumes }}
{{- range $parts.sidecar.initContainers }}{{ $_ := set . "resources" $.Values.resources }}{{ end }}
{{- range $volumes }}
{{- if and (eq .name "vaultproxy-key") $.Values.sidecar.keyOnDisk }}{{ $_ := set . "emptyDir" dict }}{{ end }}
{{- end }}
{{- if .Values.credentialsSecret }}
{{- $_ := set $proxy "args" (append $proxy.args $parts.credentials.arg) }}
{{- $mounts = append $mounts $parts.credentials.mount }}
{{- $volumes = append $volumes $parts.credentials.volume }}
{{- end }}
{{- with .Values.filesConfigMap }}
{{- $mounts = append $mounts (dict "name" "vaultproxy-files" "mountPath" "/etc/vaultproxy/files" "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" "vaultproxy-files" "configMap" (dict "name" .)) }}
{{- end }}
{{- with .Values.identityTokens }}
{{- $sources := list }}
{{- range . }}{{ $sources = append $sources (dict "serviceAccountToken" .) }}{{ end }}
{{- $mounts = append $mounts (dict "name" "vaultproxy-identity" "mountPath" "/var/run/secrets/tokens" "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" "vaultproxy-identity" "projected" (dict "sources" $sources)) }}
{{- end }}
{{- /* The prefix is what keeps a workload from mounting them. */}}
{{- range .Values.extraVolumes }}
{{- $volumes = append $volumes (merge (dict "name" (print "vaultproxy-extra-" .name)) .) }}
{{- end }}
{{- range .Values.extraVolumeMounts }}
{{- $mounts = append $mounts (merge (dict "name" (print "vaultproxy-extra-" .name)) .) }}
{{- end }}
{{- with .Values.extraEnv }}{{ $_ := set $proxy "env" (concat $proxy.env .) }}{{ end }}
{{- $_ := set $proxy "volumeMounts" $mounts }}
{{- $_ := set $parts.sidecar "volumes" $volumes }}
{{- if $gateway.ca }}
{{- $attach := first $parts.gateway.initContainers }}
{{- $_ := set $attach "args" (append $attach.args $parts.gatewayCA.arg) }}
{{- $_ := set $attach "volumeMounts" (append $attach.volumeMounts $parts.gatewayCA.mount) }}
{{- $_ := set $parts.gateway "volumes" (append $parts.gateway.volumes $parts.gatewayCA.volume) }}
{{- end }}
{{- toJson $parts }}
{{- end }}

{{- define "vaultproxy.gatewayHost" -}}
{{ regexReplaceAll ":[0-9]+$" (urlParse .Values.namespace.gateway.url).host "" | trimAll "[]" }}
{{- end }}

{{- define "vaultproxy.gatewayNamespace" -}}
{{- $words := include "vaultproxy.gatewayHost" . | splitList "." }}
{{- if .Values.namespace.gateway.namespace }}{{ .Values.namespace.gateway.namespace }}
{{- else if and (gt (len $words) 2) (eq (index $words 2) "svc") }}{{ index $words 1 }}
{{- else if .Values.namespace.gateway.url }}
{{- fail "namespace.gateway.url is not SERVICE.NAMESPACE.svc, so set namespace.gateway.namespace" }}
{{- end }}
{{- end }}

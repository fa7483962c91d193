{{- if eq .Values.mode "gateway" }}
{{- $peers := .Values.gateway.networkPolicy }}
{{- $namespaces := $peers.sandboxNamespaces | default (list .Release.Namespace) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-vaultproxy
spec:
  podSelector:
    matchLabels: {{- include "vaultproxy.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      from:
        {{- range $namespaces }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}
          podSelector:
            matchLabels: {vaultproxy/gateway: {{ quote $.Release.Name }}}
        {{- end }}
        {{- if include "vaultproxy.reviewsTokens" . }}
        {{- /* Each proves who it is, and the policy says which may have a session. */}}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {vaultproxy/mode: gateway}
        {{- end }}
    {{- /* An empty `from` would admit everyone, so a port with no peers gets no rule. */}}
    {{- with $peers.orchestrators }}
    - ports: [{port: 8444}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with $peers.monitors }}
    - ports: [{port: 9090}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- range $namespaces }}
---
# Not even DNS: a look-up carries data out. And nothing comes in, since a reply would too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}-vaultproxy-sandboxes
  namespace: {{ quote . }}
spec:
  podSelector:
    matchLabels: {vaultproxy/gateway: {{ quote $.Release.Name }}}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 8080}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "vaultproxy.selector" $ | nindent 14 }}
{{- end }}
{{- end }}

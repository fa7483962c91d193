{{- if include "vaultproxy.reviewsTokens" . }}
{{- $role := printf "vaultproxy:%s:%s" .Release.Namespace .Release.Name }}
{{- if not .Values.serviceAccountName }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "vaultproxy.serviceAccount" . }}
automountServiceAccountToken: false
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "vaultproxy.serviceAccount" . | quote }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}

{{- if eq .Values.mode "namespace" }}
{{- $parts := include "vaultproxy.parts" . | fromJson }}
{{- $profiles := (fromYaml .Values.policy).profiles | default dict | keys | sortAlpha }}
{{- $name := printf "vaultproxy-%s" .Release.Namespace }}
{{- $here := dict "kubernetes.io/metadata.name" .Release.Namespace }}
{{- $labelled := dict "matchExpressions" (list (dict "key" "vaultproxy/profile" "operator" "Exists")) }}
{{- $version := ternary "v1" "v1beta1" (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version) }}
{{- $modes := list }}
{{- if $profiles }}{{ $modes = append $modes "sidecar" }}{{ end }}
{{- if .Values.namespace.gateway.url }}{{ $modes = append $modes "gateway" }}{{ end }}
{{- range $mode := $modes }}
{{- $ours := get $parts $mode }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}.{{ $mode }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: not-injected
      expression: >-
        !('vaultproxy/mode' in object.metadata.labels &&
          dyn(object.spec).?initContainers.orValue([]).exists(c, c.name == 'vaultproxy'))
  variables:
    # The API server has mounted the token by now. A pod that asked for it keeps it, and is refused.
    - name: dropsToken
      expression: "!has(object.spec.automountServiceAccountToken)"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          [JSONPatch{op: 'add', path: '/metadata/labels/vaultproxy~1mode', value: '{{ $mode }}'}] +
          {{- range $key, $value := $parts.pod }}
          (has(object.spec.{{ $key }}) ? [] :
            [JSONPatch{op: 'add', path: '/spec/{{ $key }}', value: {{ $value }}}]) +
          {{- end }}
          dyn(object.spec).?volumes.orValue([]).transformList(i, v,
            variables.dropsToken && v.name.startsWith('kube-api-access-'),
            JSONPatch{op: 'remove', path: '/spec/volumes/' + string(i)}) +
          {{- range $key, $value := $parts.securityContext }}
          (has(object.spec.securityContext.{{ $key }}) ? [] : [JSONPatch{op: 'add',
            path: '/spec/securityContext/{{ $key }}', value: {{ include "vaultproxy.cel" $value }}}]) +
          {{- end }}
          {{- range list "initContainers" "containers" }}
          ({{ include "vaultproxy.confine" (list . $parts.workload) | nindent 12 }}) +
          {{- end }}
          {{- include "vaultproxy.prepend" (list "initContainers" $ours.initContainers) | nindent 10 }} +
          {{- if eq $mode "gateway" }}
          (object.metadata.labels['vaultproxy/profile'] == '' ? [] : [JSONPatch{op: 'add',
            path: '/spec/initContainers/0/args/4', value: {{ include "vaultproxy.cel" $parts.profileArg }}}]) +
          {{- with include "vaultproxy.gatewayAddress" $ }}
          {{- $alias := dict "ip" . "hostnames" (list (include "vaultproxy.gatewayHost" $)) }}
          {{- include "vaultproxy.prepend" (list "hostAliases" (list $alias)) | nindent 10 }} +
          {{- end }}
          {{- end }}
          {{- with $.Values.image.pullSecrets }}
          {{- include "vaultproxy.prepend" (list "imagePullSecrets" .) | nindent 10 }} +
          {{- end }}
          {{- include "vaultproxy.prepend" (list "volumes" $ours.volumes) | nindent 10 }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}.{{ $mode }}
spec:
  policyName: {{ $name }}.{{ $mode }}
  matchResources:
    namespaceSelector:
      matchLabels: {{ merge (dict "vaultproxy/mode" $mode) $here | toJson }}
    objectSelector: {{ toJson $labelled }}
{{- end }}
{{- $checks := (.Files.Get "files/admission.yaml" | splitList "\n---\n" | first | fromYaml).spec }}
---
# It binds whatever the namespace's label says, so a labelled pod is protected or is refused.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}.pods
spec:
  failurePolicy: Fail
  matchConstraints: {{- toYaml $checks.matchConstraints | nindent 4 }}
  variables:
    {{- toYaml $checks.variables | nindent 4 }}
    - name: mode
      expression: object.metadata.labels[?'vaultproxy/mode'].orValue('')
  validations:
    - message: >-
        the pod got no proxy, or not this namespace's; label the namespace
        vaultproxy/mode={{ join " or vaultproxy/mode=" $modes }}, and inject in no other mode
      expression: >-
        variables.mode in {{ toJson $modes }} && (request.operation == 'UPDATE' ||
        variables.mode == namespaceObject.metadata.labels[?'vaultproxy/mode'].orValue(''))
    - message: the proxy's containers must come first, and no other may have their names
      expression: >-
        variables.mode == 'sidecar' ? {{ (first $checks.validations).expression }} :
        size(variables.inits) > 0 && variables.inits[0].name == 'vaultproxy' &&
        size(variables.workloads) + 1 == size(variables.inits) + size(variables.pod.containers) +
          size(variables.pod.?ephemeralContainers.orValue([]))
    - message: {{ printf "vaultproxy/profile must be one of this namespace's: %s" (join ", " $profiles) | toJson }}
      expression: >-
        variables.mode != 'sidecar' || request.operation == 'UPDATE' ||
        !variables.pod.?volumes.orValue([]).exists(v, v.?configMap.?name.orValue('') == 'vaultproxy') ||
        object.metadata.labels['vaultproxy/profile'] in {{ toJson $profiles }}
    - message: the proxy listens on port 8080, and a sidecar on 8053, 8081 and 9090 too; choose another
      expression: >-
        variables.workloads.all(c, c.?ports.orValue([]).all(p, !(p.containerPort in
          (variables.mode == 'sidecar' ? [8053, 8080, 8081, 9090] : [8080]))))
    {{- rest $checks.validations | toYaml | nindent 4 }}
---
# The NetworkPolicy and the checks above find a pod by its labels.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}.labels
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
  validations:
    - message: a pod's labels vaultproxy/profile and vaultproxy/mode cannot change; replace the pod
      expression: >-
        ['vaultproxy/profile', 'vaultproxy/mode'].all(key,
          object.metadata.?labels[?key] == oldObject.metadata.?labels[?key])
{{- range list "pods" "labels" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}.{{ . }}
spec:
  policyName: {{ $name }}.{{ . }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {{ toJson $here }}
    objectSelector: {{ toJson $labelled }}
{{- end }}
{{- end }}

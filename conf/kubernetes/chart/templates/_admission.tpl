{{/* A value as CEL, whose literals hold one type unless each member is made dynamic. */}}
{{- define "vaultproxy.cel" -}}
{{- $members := list }}
{{- if kindIs "map" . }}
{{- range $key, $value := . }}
{{- $members = append $members (printf "%s: dyn(%s)" (toJson $key) (include "vaultproxy.cel" $value)) }}
{{- end }}
{{- printf "{%s}" (join ", " $members) }}
{{- else if kindIs "slice" . }}
{{- range . }}{{ $members = append $members (printf "dyn(%s)" (include "vaultproxy.cel" .)) }}{{ end }}
{{- printf "[%s]" (join ", " $members) }}
{{- else }}
{{- toJson . | replace "$PROFILE" "\" + object.metadata.labels['vaultproxy/profile'] + \"" }}
{{- end }}
{{- end }}

{{/* The address for the gateway's name, or nothing if the URL holds an address. */}}
{{- define "vaultproxy.gatewayAddress" -}}
{{- $host := include "vaultproxy.gatewayHost" . }}
{{- if not (regexMatch "^[0-9.]+$|:" $host) }}
{{- $address := .Values.namespace.gateway.address }}
{{- if not $address }}
{{- $service := lookup "v1" "Service" (include "vaultproxy.gatewayNamespace" .) (splitList "." $host | first) }}
{{- $address = dig "spec" "clusterIP" "" $service }}
{{- end }}
{{- required (printf "the Service %s was not found; install the gateway first, or set namespace.gateway.address" $host) $address }}
{{- end }}
{{- end }}

{{/* Patches that put a list's items first in the spec's list. It takes the key and the items. */}}
{{- define "vaultproxy.prepend" -}}
{{- $key := first . -}}
(has(object.spec.{{ $key }}) ? [] : [JSONPatch{op: 'add', path: '/spec/{{ $key }}', value: []}]) +
{{ include "vaultproxy.cel" (last .) }}.transformList(i, item,
  JSONPatch{op: 'add', path: '/spec/{{ $key }}/' + string(i), value: item})
{{- end }}

{{/*
Patches for the containers under a key of the spec. It takes the key and a workload's parts.
CEL cannot flatten lists here, so each kind of patch has a pass of its own.
*/}}
{{- define "vaultproxy.confine" -}}
{{- $workload := last . }}
{{- $each := printf "dyn(object.spec).?%s.orValue([]).transformList(i, c," (first .) }}
{{- $at := printf "'/spec/%s/' + string(i) + '" (first .) -}}
{{ $each }} !has(c.securityContext),
  JSONPatch{op: 'add', path: {{ $at }}/securityContext', value: {}}) +
{{ $each }} !c.?securityContext.?allowPrivilegeEscalation.hasValue(),
  JSONPatch{op: 'add', path: {{ $at }}/securityContext/allowPrivilegeEscalation', value: false}) +
{{ $each }} !c.?securityContext.?capabilities.hasValue(),
  JSONPatch{op: 'add', path: {{ $at }}/securityContext/capabilities', value: {}}) +
{{ $each }}
  JSONPatch{op: 'add', path: {{ $at }}/securityContext/capabilities/drop', value: ['ALL']}) +
{{ $each }}
  variables.dropsToken && c.?volumeMounts.orValue([]).exists(m, m.name.startsWith('kube-api-access-')),
  JSONPatch{op: 'remove', path: {{ $at }}/volumeMounts/' +
    string(c.volumeMounts.transformList(j, m, m.name.startsWith('kube-api-access-'), j)[0])})
{{- range $key := list "volumeMounts" "env" }} +
{{ $each }} !has(c.{{ $key }}),
  JSONPatch{op: 'add', path: {{ $at }}/{{ $key }}', value: []})
{{- range get $workload $key | reverse }} +
{{ $each }} !c.?{{ $key }}.orValue([]).exists(own, own.name == {{ toJson .name }}),
  JSONPatch{op: 'add', path: {{ $at }}/{{ $key }}/0', value: {{ include "vaultproxy.cel" . }}})
{{- end }}
{{- end }}
{{- end }}

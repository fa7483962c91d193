# Refuses a pod, or a debug container, that would get around its sidecar. It covers the namespaces
# that have the label vaultproxy/sidecar=required. It catches mistakes and what webhooks inject;
# whoever may create pods there can still write other rules or another policy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: vaultproxy-sidecar
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/ephemeralcontainers]
  variables:
    - name: pod
      expression: dyn(object.spec)
    - name: inits
      expression: variables.pod.?initContainers.orValue([])
    - name: workloads
      expression: >-
        (variables.inits + variables.pod.containers + variables.pod.?ephemeralContainers.orValue([]))
        .filter(c, !(c.name in ['vaultproxy-rules', 'vaultproxy']))
    - name: forbiddenVolumes
      expression: >-
        variables.pod.?volumes.orValue([]).filter(v,
          v.name.startsWith('vaultproxy-') && v.name != 'vaultproxy-trust' || has(v.hostPath) ||
          v.?projected.?sources.orValue([]).exists(s, has(s.serviceAccountToken))).map(v, v.name)
  validations:
    - message: the first two init containers must be vaultproxy-rules and vaultproxy
      expression: >-
        size(variables.inits) >= 2 && variables.inits[0].name == 'vaultproxy-rules' &&
        variables.inits[1].name == 'vaultproxy'
    - message: the pod may share no namespace with its node, and no processes among its containers
      expression: >-
        !variables.pod.?hostNetwork.orValue(false) && !variables.pod.?hostPID.orValue(false) &&
        !variables.pod.?hostIPC.orValue(false) &&
        !variables.pod.?shareProcessNamespace.orValue(false) &&
        variables.workloads.all(c, !c.?targetContainerName.orValue('').startsWith('vaultproxy'))
    - message: a workload needs a runAsUser that is neither root nor the proxy's, 61337
      expression: >-
        variables.workloads.all(c, !(c.?securityContext.?runAsUser.orValue(
          variables.pod.?securityContext.?runAsUser.orValue(0)) in [0, 61337]))
    - message: a workload must drop ALL capabilities, add none, and not allow privilege escalation
      expression: >-
        variables.workloads.all(c, !c.?securityContext.?allowPrivilegeEscalation.orValue(true) &&
          'ALL' in c.?securityContext.?capabilities.?drop.orValue([]) &&
          size(c.?securityContext.?capabilities.?add.orValue([])) == 0)
    - message: >-
        a workload may mount no service-account token, no path of the node, and of the proxy's
        volumes only vaultproxy-trust, read-only
      expression: >-
        variables.workloads.all(c, c.?volumeMounts.orValue([]).all(m,
          !(m.name in variables.forbiddenVolumes) &&
          (m.name != 'vaultproxy-trust' || m.?readOnly.orValue(false))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: vaultproxy-sidecar
spec:
  policyName: vaultproxy-sidecar
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {vaultproxy/sidecar: required}

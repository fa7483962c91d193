# A warm pool for kubernetes-sigs/agent-sandbox, in a namespace that is prepared for the shared
# gateway. docs/deploy/pod-identity.md has the steps.
apiVersion: v1
kind: ServiceAccount
metadata: {name: pool, namespace: sandboxes}
automountServiceAccountToken: false
---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxTemplate
metadata: {name: agent, namespace: sandboxes}
spec:
  # The controller's default policy opens the internet, and policies add up. The namespace's own
  # policy lets these pods reach the gateway, and this keeps the controller from adding to it.
  networkPolicyManagement: Unmanaged
  podTemplate:
    metadata:
      # Admission adds `vaultproxy attach` for this label. A pod that waits gets the profile that
      # its session is made with, whatever the value is.
      labels: {vaultproxy/profile: agent}
    spec:
      serviceAccountName: pool
      automountServiceAccountToken: false
      # runtimeClassName: gvisor
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: docker.io/library/python:3.13-slim
          command: [sleep, infinity]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxWarmPool
metadata: {name: agent, namespace: sandboxes}
spec:
  replicas: 3
  sandboxTemplateRef: {name: agent}

# Takes a running pod from the pool. It sets no `env`, which would start a new pod instead.
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxClaim
metadata: {name: task, namespace: sandboxes}
spec:
  warmPoolRef: {name: agent}

# examples/ has a whole set of values for each use, and docs/deploy/kubernetes.md explains them.

# sidecar: one workload with a proxy of its own. gateway: replicas that many sandboxes share.
# namespace: give a proxy to each pod in the release's namespace that has vaultproxy/profile.
mode: sidecar

image:
  # Required: where you pushed the image that the Containerfile builds.
  repository: ""
  # The default is the chart's appVersion. It may end in @sha256:DIGEST.
  tag: ""
  pullSecrets: []

# Required where a proxy runs: the text of the policy, such as `profiles`; see vaultproxy.yaml(5).
# Leave out what the chart sets: listen, monitor, workers and audit, and for a gateway also
# advertise, control and store. From a file: --set-file policy=policy.yaml
policy: ""
# A ConfigMap of files that the policy names, as /etc/vaultproxy/files/KEY.
filesConfigMap: ""

# A Secret with the manifest, credentials.yaml, and the files that it names.
credentialsSecret: ""

# Workload identity. Each {path, audience} is a token at /var/run/secrets/tokens/PATH, which only
# the proxy's container can read.
identityTokens: []
serviceAccountName: ""

workers: 1
resources:
  requests: {cpu: 50m, memory: 64Mi}
  # Keep this at twice the policy's limits.held_total, or more.
  limits: {memory: 2Gi}

# Longer than the policy's limits.drain_timeout.
terminationGracePeriodSeconds: 40
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
runtimeClassName: ""
priorityClassName: ""
# The group of the pod's volumes. With 0, a gateway has 61337 and a workload has none.
fsGroup: 0

# For the proxy's container. In the pod, these volumes are named vaultproxy-extra-NAME.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# More containers in the pod. Beside a sidecar they are confined as the workload is.
extraContainers: []

# For `mode: namespace`. With `policy`, pods here can have a sidecar; with this, the shared gateway.
# The namespace's label vaultproxy/mode chooses.
namespace:
  gateway:
    # https://SERVICE.NAMESPACE.svc:8080
    url: ""
    # The Service's cluster IP, since pods get no DNS. `helm install` looks it up.
    address: ""
    # The gateway's namespace, if the URL does not say.
    namespace: ""
    # The text of its certificate's CA: --set-file namespace.gateway.ca=ca.pem
    ca: ""

sidecar:
  # The pod's session: profile, and if you like owner, params and labels.
  session: {profile: agent}
  # Redirect ports 53, 80 and 443 to the proxy, for programs that ignore HTTPS_PROXY.
  transparent: true
  # The master key is kept in memory, so a pod that outlives a reboot of its node must be deleted.
  # On the node's disk it survives, beside the vault that it opens.
  keyOnDisk: false

workload:
  # Job or Deployment.
  kind: Job
  # For a Deployment. Each pod has its own session, labels and budgets.
  replicas: 1
  # Any but root and the proxy's, 61337.
  user: 1000
  # Required: a container's fields, such as image, command and env, less name and securityContext.
  container: {}
  volumes: []
  # TCP ports on which the workload may answer, as its own probes need. Nothing judges the answers.
  inboundPorts: []

gateway:
  replicas: 3
  # Required: a Secret with master.key.
  keySecret: ""
  store:
    # Required: postgresql://USER@HOST/DATABASE?sslmode=verify-full, with no password.
    url: ""
    # A Secret with the key `password`.
    passwordSecret: ""
  control:
    # Required: a Secret of type kubernetes.io/tls, for the control listener.
    tlsSecret: ""
  # TLS on the proxy's port, which pod identity needs. Without a Secret of type kubernetes.io/tls,
  # the proxy's own CA issues the certificate.
  tls: {enabled: false, secret: ""}
  # Beside these, any field of a Service's spec but its ports, selector and clusterIP.
  service: {type: ClusterIP, port: 8080, labels: {}, annotations: {}}
  # It takes the place of `replicas`.
  autoscaling: {enabled: false, minReplicas: 3, maxReplicas: 10, targetCPUUtilizationPercentage: 70}
  # For the Prometheus operator, whose pods must be among networkPolicy.monitors.
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  alerts: {enabled: false, labels: {}}
  # Whether the cluster's Services are IPv6.
  ipv6: false
  # A fixed address for the Service. Proxy URLs then hold it, and sandboxes need no DNS.
  clusterIP: ""
  networkPolicy:
    # Pods here with the label vaultproxy/gateway=RELEASE can reach the proxy's port and nothing
    # else. The default is the release's namespace.
    sandboxNamespaces: []
    # NetworkPolicy peers that may reach the control listener, and /metrics. The default is none.
    orchestrators: []
    monitors: []

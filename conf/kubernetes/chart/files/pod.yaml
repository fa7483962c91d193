# What a protected pod is given. The chart's templates read this file, and `vaultproxy inject` has
# it built in. Both fill the blanks, which are a dollar sign and capitals.

# Defaults for the pod's spec and for its securityContext. A user overrides an image's USER.
pod: {automountServiceAccountToken: false, shareProcessNamespace: false}
securityContext:
  runAsUser: 1000
  runAsGroup: 1000
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}

# For each of the pod's own containers.
workload:
  securityContext:
    # The rules hold only with both. SETUID or a setuid program could give it the proxy's user,
    # NET_ADMIN could remove the rules, and NET_RAW sends frames that they never see.
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
  volumeMounts:
    - {name: vaultproxy-trust, mountPath: /run/vaultproxy/trust, readOnly: true}
  # Those of `vaultctl session create --listen`.
  env:
    - {name: HTTPS_PROXY, value: "http://127.0.0.1:8080"}
    - {name: https_proxy, value: "http://127.0.0.1:8080"}
    - {name: HTTP_PROXY, value: "http://127.0.0.1:8080"}
    - {name: http_proxy, value: "http://127.0.0.1:8080"}
    - {name: ALL_PROXY, value: "http://127.0.0.1:8080"}
    - {name: all_proxy, value: "http://127.0.0.1:8080"}
    - {name: NO_PROXY, value: "localhost,127.0.0.1,::1"}
    - {name: no_proxy, value: "localhost,127.0.0.1,::1"}
    - {name: NODE_USE_ENV_PROXY, value: "1"}
    - {name: GIT_HTTP_PROXY_AUTHMETHOD, value: basic}
    - {name: GIT_TERMINAL_PROMPT, value: "0"}
    - {name: SSL_CERT_FILE, value: /run/vaultproxy/trust/bundle.pem}
    - {name: CURL_CA_BUNDLE, value: /run/vaultproxy/trust/bundle.pem}
    - {name: REQUESTS_CA_BUNDLE, value: /run/vaultproxy/trust/bundle.pem}
    - {name: GIT_SSL_CAINFO, value: /run/vaultproxy/trust/bundle.pem}
    - {name: PIP_CERT, value: /run/vaultproxy/trust/bundle.pem}
    - {name: NODE_EXTRA_CA_CERTS, value: /run/vaultproxy/trust/bundle.pem}
    - {name: npm_config_cafile, value: /run/vaultproxy/trust/bundle.pem}
    - {name: CARGO_HTTP_CAINFO, value: /run/vaultproxy/trust/bundle.pem}
    - {name: MAMBA_SSL_VERIFY, value: /run/vaultproxy/trust/bundle.pem}
    - {name: AWS_CA_BUNDLE, value: /run/vaultproxy/trust/bundle.pem}
    - {name: DENO_CERT, value: /run/vaultproxy/trust/bundle.pem}
    - {name: GRPC_DEFAULT_SSL_ROOTS_FILE_PATH, value: /run/vaultproxy/trust/bundle.pem}
    - {name: APT_CONFIG, value: /run/vaultproxy/trust/apt.conf}
    - {name: SYSTEM_WGETRC, value: /run/vaultproxy/trust/wgetrc}
    - name: JAVA_TOOL_OPTIONS
      value: >-
        -Djavax.net.ssl.trustStoreType=PKCS12
        -Djavax.net.ssl.trustStore=/run/vaultproxy/trust/truststore.p12
        -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=8080
        -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=8080
        -Dhttp.nonProxyHosts=localhost|127.0.0.1|[::1]

# More variables, if the sidecar's policy has a postgres:// host. Elsewhere they would only hide
# an image's own.
postgres:
  env:
    - {name: PGUSER, value: vaultproxy-default}
    - {name: PGDATABASE, value: vaultproxy-default}
    - {name: PGSSLROOTCERT, value: /run/vaultproxy/trust/bundle.pem}

sidecar:
  labels: {vaultproxy/profile: $PROFILE, vaultproxy/mode: sidecar}
  initContainers:
    # Whatever ran before this one would have the whole network.
    - name: vaultproxy-rules
      image: $IMAGE
      command: [nft, --file, /etc/vaultproxy/policy/rules.nft]
      securityContext:
        # Only root can use an added capability.
        runAsUser: 0
        runAsGroup: 0
        runAsNonRoot: false
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL], add: [NET_ADMIN]}
      resources: &resources
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 2Gi}
      volumeMounts:
        - &policy {name: vaultproxy-policy, mountPath: /etc/vaultproxy/policy, readOnly: true}
    - name: vaultproxy
      # A native sidecar: the workload waits for its startup probe, and it ends when that does.
      restartPolicy: Always
      image: $IMAGE
      args: [serve, --init, --export-trust=/run/vaultproxy/trust]
      env:
        - {name: VAULTPROXY_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      securityContext: &unprivileged
        # The user that the rules let out. No other container may have it.
        runAsUser: 61337
        runAsGroup: 61337
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      ports:
        - {name: monitor, containerPort: 9090}
      startupProbe:
        httpGet: {path: /readyz, port: 9090}
        periodSeconds: 1
        failureThreshold: 120
      livenessProbe:
        httpGet: {path: /healthz, port: 9090}
        timeoutSeconds: 5
      resources: *resources
      volumeMounts:
        - *policy
        - {name: vaultproxy-state, mountPath: /var/lib/vaultproxy}
        - {name: vaultproxy-key, mountPath: /run/vaultproxy/key}
        - {name: vaultproxy-trust, mountPath: /run/vaultproxy/trust}
  volumes:
    - name: vaultproxy-policy
      configMap:
        name: $CONFIG_MAP
        items: [{key: $POLICY_KEY, path: config.yaml}, {key: rules.nft, path: rules.nft}]
    # These outlast a restart of the sidecar, and end with the pod.
    - {name: vaultproxy-state, emptyDir: {}}
    - {name: vaultproxy-key, emptyDir: {medium: Memory}}
    - {name: vaultproxy-trust, emptyDir: {}}

credentials:
  arg: --apply=/etc/vaultproxy/credentials/credentials.yaml
  mount: {name: vaultproxy-credentials, mountPath: /etc/vaultproxy/credentials, readOnly: true}
  volume: {name: vaultproxy-credentials, secret: {secretName: $SECRET}}

# What `inject` puts before the policy. The chart makes the same from its values.
settings: |
  listen:
    - address: 127.0.0.1:8080
      session:
        profile: "$PROFILE"
        transparent:
          dns: ["127.0.0.1:8053", "[::1]:8053"]
          connect: ["127.0.0.1:8081", "[::1]:8081"]
  monitor: "[::]:9090"
  workers: 1
  audit: {output: stdout}

gateway:
  labels: {vaultproxy/profile: $PROFILE, vaultproxy/mode: gateway}
  initContainers:
    - name: vaultproxy
      restartPolicy: Always
      image: $IMAGE
      args:
        - attach
        - --gateway=$GATEWAY_URL
        - --token-file=/var/run/secrets/vaultproxy/token
        - --trust-dir=/run/vaultproxy/trust
      securityContext: *unprivileged
      startupProbe:
        exec: {command: [vaultproxy, attach, --probe, --trust-dir=/run/vaultproxy/trust]}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 120
      resources:
        requests: {cpu: 10m, memory: 16Mi}
        limits: {memory: 256Mi}
      volumeMounts:
        - {name: vaultproxy-token, mountPath: /var/run/secrets/vaultproxy, readOnly: true}
        - {name: vaultproxy-trust, mountPath: /run/vaultproxy/trust}
  volumes:
    - name: vaultproxy-token
      projected:
        sources:
          - serviceAccountToken: {path: token, audience: vaultproxy, expirationSeconds: 600}
    - {name: vaultproxy-trust, emptyDir: {}}

# Unless the label's value is empty.
profileArg: --profile=$PROFILE

gatewayCA:
  arg: --gateway-ca=/etc/vaultproxy/gateway/ca.pem
  mount: {name: vaultproxy-gateway, mountPath: /etc/vaultproxy/gateway, readOnly: true}
  volume:
    name: vaultproxy-gateway
    configMap: {name: $CONFIG_MAP, items: [{key: gateway-ca.pem, path: ca.pem}]}

hostAlias: {ip: $GATEWAY_ADDRESS, hostnames: [$GATEWAY_HOST]}

# Not even DNS: a look-up carries data out. And nothing comes in, since a reply would too.
networkPolicy:
  podSelector:
    matchLabels: {vaultproxy/mode: gateway}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 8080}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: $GATEWAY_NAMESPACE}
          podSelector:
            matchLabels: {app.kubernetes.io/name: vaultproxy}

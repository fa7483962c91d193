groups:
  - name: vaultproxy
    rules:
      - alert: VaultproxyDown
        expr: absent(vaultproxy_ready{$OURS} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No replica of the gateway is ready.}
      - alert: VaultproxyNotReady
        expr: vaultproxy_ready{$OURS} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pod }} is not ready. Its log says why."}
      - alert: VaultproxyPolicyRefused
        expr: vaultproxy_policy_current{$OURS} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pod }} refused the new policy, and keeps the old one."}
      - alert: VaultproxyNeedsAttention
        expr: >-
          increase(vaultproxy_events_total{$OURS,event=~"gateway_exit|credential_needs_login|store_lost"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pod }} recorded {{ $labels.event }} in its audit log."}
      - alert: VaultproxySecretInRequest
        expr: >-
          increase(vaultproxy_request_errors_total{$OURS,reason=~"secret_in_request|pattern_in_request"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: A sandbox tried to send a secret. The audit log names its session.}
      - alert: VaultproxyCAExpires
        expr: vaultproxy_ca_expiry_timestamp_seconds{$OURS} - time() < 30 * 86400
        labels: {severity: warning}
        annotations: {summary: The CA expires within 30 days. Rotate it.}

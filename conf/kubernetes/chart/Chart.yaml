apiVersion: v2
name: vaultproxy
description: An egress proxy for AI-agent sandboxes, as pods' sidecar or as a shared gateway
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars are on by default from 1.29, and a preStop sleep from 1.30.
kubeVersion: ">=1.30.0-0"

# Makes `vaultproxy inject` a post-renderer of Helm 4. vaultproxy must be on PATH.
apiVersion: v1
type: postrenderer/v1
name: vaultproxy
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - {command: vaultproxy, args: [inject]}

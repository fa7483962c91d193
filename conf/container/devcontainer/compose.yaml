# The container in which the editor and the agent work. Its only network leads to the proxy.
services:
  workspace:
    image: mcr.microsoft.com/devcontainers/base:debian
    command: [sleep, infinity]
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    networks: [inside]
    volumes:
      - ..:/workspace
      # The host runs what this folder says, so the agent must not be able to change it.
      - .:/workspace/.devcontainer:ro
      - ./session.sh:/etc/profile.d/vaultproxy.sh:ro
      - trust:/run/vaultproxy/trust:ro
      # The session's variables name the trust files by the path that they have in the proxy.
      - trust:/var/lib/vaultproxy/state:ro

networks:
  inside: {external: true, name: vaultproxy_inside}

volumes:
  trust: {external: true, name: vaultproxy_trust}

# A proxy, and a workload whose only network leads to it. In this directory:
#
#   read -rs GITHUB_TOKEN && export GITHUB_TOKEN
#   docker compose up --detach --wait vaultproxy
#   PROXY_URL=$(docker compose exec -T vaultproxy vaultctl session create --profile agent --json |
#       jq -r .proxy_url) docker compose run --rm workload
name: vaultproxy

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  vaultproxy:
    <<: *confined
    build: {context: ../.., dockerfile: Containerfile}
    command:
      - serve
      - --init
      - --apply=/etc/vaultproxy/credentials.yaml
      - --export-trust=/run/vaultproxy/trust
    environment:
      GITHUB_TOKEN: ${GITHUB_TOKEN:?set it to the token that the proxy is to add}
    read_only: true
    restart: unless-stopped
    stop_grace_period: 40s
    healthcheck:
      test: [CMD, vaultctl, session, list]
      interval: 5s
    networks: [inside, outside]
    volumes:
      - ./config.yaml:/etc/vaultproxy/policy/config.yaml:ro
      - ./credentials.yaml:/etc/vaultproxy/credentials.yaml:ro
      - state:/var/lib/vaultproxy
      - key:/run/vaultproxy/key
      - trust:/run/vaultproxy/trust

  workload:
    <<: *confined
    image: docker.io/curlimages/curl
    entrypoint: [curl, --fail-with-body, --no-progress-meter, "https://api.github.com/user"]
    user: "1000:1000"
    depends_on:
      vaultproxy: {condition: service_healthy}
    environment:
      HTTPS_PROXY: ${PROXY_URL:-}
      http_proxy: ${PROXY_URL:-}
      SSL_CERT_FILE: /run/vaultproxy/trust/bundle.pem
      CURL_CA_BUNDLE: /run/vaultproxy/trust/bundle.pem
    networks: [inside]
    volumes:
      - trust:/run/vaultproxy/trust:ro

networks:
  inside:
    internal: true
    # Without this the host has an address here, and its servers can be reached. It needs Docker 28.
    driver_opts:
      com.docker.network.bridge.gateway_mode_ipv4: isolated
    enable_ipv6: false
  outside:

volumes:
  state:
  key:
  trust:

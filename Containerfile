# The image: vaultproxy, vaultctl and nft with their libraries, and no shell.
#   docker build -f Containerfile -t vaultproxy .
FROM docker.io/library/debian:12-slim AS build
WORKDIR /src
# The packages have a layer of their own, which a change to the source leaves in the cache.
COPY scripts/lib scripts/
RUN . scripts/lib && need $BUILD_PACKAGES bubblewrap libpq5 nftables && need_llhttp
COPY . .
RUN scripts/build CFLAGS=-O2 && make -s -C build install-strip
RUN conf/container/make-root /image /usr/local/bin/vaultproxy /usr/local/bin/vaultctl \
    /usr/local/libexec/vaultproxy/*

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin:/usr/sbin \
    VAULTPROXY_HOME=/var/lib/vaultproxy/state \
    VAULTPROXY_KEY_FILE=/run/vaultproxy/key/master.key \
    VAULTPROXY_CONFIG=/etc/vaultproxy/policy/config.yaml
USER 61337:61337
ENTRYPOINT ["vaultproxy"]
CMD ["serve"]

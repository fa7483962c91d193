{{/* The nftables rules of a pod with a sidecar. */}}
{{- define "vaultproxy.rules" -}}
define proxy = 61337

# The file is one transaction, so loading it again replaces the table and leaves no gap.
add table inet vaultproxy
delete table inet vaultproxy

table inet vaultproxy {
  # The wall. It stands after routing and redirection, where a packet's interface is certain.
  chain leave {
    type filter hook postrouting priority 0; policy drop;
    oif "lo" accept
    meta skuid $proxy ct mark set $proxy accept
    {{- with .Values.workload.inboundPorts }}
    tcp sport { {{ join ", " . }} } ct direction reply accept
    {{- end }}
    meta skuid != $proxy drop
    # What is left has no owner: the last segments of a closed socket, and the kernel's own.
    meta l4proto tcp ct mark $proxy accept
    icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-solicit } accept
  }

  # The workload may not read the metrics. And what the wall would drop fails at once.
  chain refuse {
    type filter hook output priority 0; policy accept;
    # IPv6 lets any user forge a source, to which the proxy would then send its answer.
    meta skuid != $proxy fib saddr type != local drop
    meta skuid != $proxy oif "lo" tcp dport 9090 reject with tcp reset
    ct status dnat accept
    meta skuid != $proxy oif != "lo" ct direction original meta l4proto tcp reject with tcp reset
  }
  {{- if .Values.sidecar.transparent }}

  # Transparent mode.
  chain divert {
    type nat hook output priority -100; policy accept;
    oif "lo" accept
    meta skuid != $proxy meta l4proto { tcp, udp } th dport 53 redirect to :8053
    meta skuid != $proxy tcp dport { 80, 443 } redirect to :8081
  }

  # Untracked, or a look-up of the proxy's would be diverted if the workload had just used its port.
  chain own_queries {
    type filter hook output priority -300; policy accept;
    meta skuid $proxy oif != "lo" udp dport 53 notrack
  }
  chain own_answers {
    type filter hook prerouting priority -300; policy accept;
    iif != "lo" udp sport 53 notrack
  }
  {{- end }}
}
{{- end }}

"""NetworkPolicy as nftables rules on the node, since Debian has no plugin that enforces it."""

from machine import PODS

OPERATORS = {
    "In": lambda value, values: value in values,
    "NotIn": lambda value, values: value not in values,
    "Exists": lambda value, _: value is not None,
    "DoesNotExist": lambda value, _: value is None,
}
# For each direction: a rule's list of peers, the pod's own address in a packet, and the peer's.
DIRECTIONS = {"Egress": ("to", "saddr", "daddr"), "Ingress": ("from", "daddr", "saddr")}


def selects(selector, thing):
    labels = thing["metadata"].get("labels", {})
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        OPERATORS[each["operator"]](labels.get(each["key"]), each.get("values"))
        for each in selector.get("matchExpressions", []))


def addresses(selector, pods, namespaces):
    return [pod["status"]["podIP"] for pod in pods
            if pod["metadata"]["namespace"] in namespaces and selects(selector, pod)]


def peer_addresses(peer, home, pods, namespaces):
    assert "ipBlock" not in peer, "ipBlock is not translated"
    names = [home] if "namespaceSelector" not in peer else [
        each["metadata"]["name"] for each in namespaces if selects(peer["namespaceSelector"], each)]
    return addresses(peer.get("podSelector", {}), pods, names)


def port_match(port):
    protocol = port["protocol"].lower()
    if "port" not in port:
        return f"meta l4proto {protocol}"
    return f"{protocol} dport {int(port['port'])}-{port.get('endPort', port['port'])}"


def chain(direction, policies, pods, namespaces):
    """It returns for what a policy allows, and drops the rest for the pods that any selects."""
    key, own, far = DIRECTIONS[direction]
    allowed, isolated = [], []
    for policy in policies:
        spec, home = policy["spec"], policy["metadata"]["namespace"]
        if direction not in spec["policyTypes"]:
            continue
        chosen = addresses(spec.get("podSelector", {}), pods, [home])
        isolated += [f"ip {own} {address} drop" for address in chosen]
        for rule in spec.get(direction.lower(), []):
            peers = [address for peer in rule[key]
                     for address in peer_addresses(peer, home, pods, namespaces)
                     ] if rule.get(key) else ["0.0.0.0/0"]
            ports = [port_match(port) for port in rule.get("ports", [])] or [""]
            allowed += [f"ip {own} {address} ip {far} {peer} {port} return"
                        for address in chosen for peer in peers for port in ports]
    return "\n".join([f"chain {direction} {{", *allowed, *isolated, "}"])


def translate(policies, pods, namespaces):
    """A pod has no network until its address is known here, so it can't outrun its policy."""
    pods = [pod for pod in pods if "podIP" in pod["status"]]
    known = "\n".join(f"ip saddr {pod['status']['podIP']} return" for pod in pods)
    chains = "\n".join(chain(direction, policies, pods, namespaces) for direction in DIRECTIONS)
    return f"""add table ip pods
        delete table ip pods
        table ip pods {{
            chain known {{
                {known}
                ip saddr {PODS} drop
            }}
            {chains}
            chain forward {{
                type filter hook forward priority 10
                ct state established,related accept
                jump known
                jump Egress
                jump Ingress
            }}
        }}"""

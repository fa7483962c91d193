"""A cluster of one node. Only containerd, the kubelet and kube-proxy are in the guest."""

import json
import ssl
import time
import urllib.request

import yaml

import network_policy
from harness.kubernetes.apiserver import ApiServer, helm
from harness.kubernetes.node_network import NAME_SERVER
from machine import HOST, PODS, SERVICES, WORKLOAD

PATIENCE = 600
# With no controller for nodes, a guest that is slow to report is not taken for dead.
CONTROLLERS = ("deployment,replicaset,job,serviceaccount,endpointslice,garbagecollector,"
               "root-ca-cert-publisher")
CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{WORKLOAD}"
cni.bin_dir = "/usr/lib/cni"
"""
# Each pod has a cable of its own to the node, so all that it sends passes the node's rules.
CNI = {"cniVersion": "1.0.0", "name": "pods", "plugins": [
    {"type": "ptp",
     "ipam": {"type": "host-local", "subnet": PODS, "routes": [{"dst": "0.0.0.0/0"}]}}]}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [NAME_SERVER[4]], "clusterDomain": "cluster.local",
    "localStorageCapacityIsolation": False, "makeIPTablesUtilChains": False,
    # An emulated processor can take longer to start a probe than the probe is given.
    "runtimeRequestTimeout": "10m", "featureGates": {"ExecProbeTimeout": False},
}


class ControlPlane(ApiServer):
    """The API server also answers the guest, and the scheduler and controllers run."""

    def _spawn(self, name, **flags):
        if name == "kube-apiserver":
            certificate = self._authority.issue("127.0.0.1", HOST, SERVICES.replace("0/24", "1"))
            flags.update(bind_address="0.0.0.0", advertise_address=HOST,
                         endpoint_reconciler_type="lease", service_cluster_ip_range=SERVICES,
                         tls_cert_file=certificate, tls_private_key_file=certificate,
                         kubelet_preferred_address_types="InternalIP",
                         disable_admission_plugins="TaintNodesByCondition")
        super()._spawn(name, **flags)

    def start(self):
        super().start()
        common = {"kubeconfig": ".kube/config", "leader_elect": "false", "secure_port": 0}
        self._spawn("kube-scheduler", **common)
        self._spawn("kube-controller-manager", controllers=CONTROLLERS,
                    root_ca_file=self._authority.path, **common)


class Cluster:
    def __init__(self, stack, directory, outside, machine):
        self.outside, self.machine, self.directory = outside, machine, directory
        self._rules = None
        machine.write("/etc/containerd/config.toml", CONTAINERD)
        machine.write("/etc/cni/net.d/pods.conflist", json.dumps(CNI))
        machine.start("containerd")
        self._plane = ControlPlane(directory, outside.authority)
        stack.callback(self._plane.close)
        outside.call(self._plane.start)
        self._join()

    def _join(self):
        config = yaml.safe_load((self.directory / ".kube/config").read_text())
        place = config["clusters"][0]["cluster"]
        self._server, self._token = place["server"], config["users"][0]["user"]["token"]
        place.update({"server": self._server.replace("127.0.0.1", HOST),
                      "certificate-authority": "/etc/ca.pem"})
        self.machine.write("/etc/ca.pem", self.outside.authority.path.read_text())
        self.machine.write("/etc/kubeconfig", json.dumps(config))
        self.machine.write("/etc/kubelet", json.dumps(KUBELET))
        for name in "workload", "vaultproxy":
            self.machine.sh(f"ctr --connect-timeout 3m -n k8s.io images import /{name}.tar")
        self.machine.start("kubelet", "--config /etc/kubelet --kubeconfig /etc/kubeconfig "
                                      "--housekeeping-interval 1m")
        self.machine.start("kube-proxy", "--kubeconfig /etc/kubeconfig --proxy-mode nftables "
                                         "--conntrack-max-per-core 0")
        self.wait(lambda: any(is_true(node, "Ready") for node in self.list("nodes")), "the node")

    def kubectl(self, *arguments, **options):
        return self.outside.call(self._plane.kubectl, *arguments, timeout=PATIENCE, **options)

    def helm(self, *arguments, **options):
        return self.outside.call(helm, self.directory, *arguments, timeout=PATIENCE, **options)

    def apply(self, namespace, *objects):
        self.kubectl("apply", "--namespace", namespace, "--filename=-",
                     stdin=yaml.safe_dump_all(objects))

    def list(self, kind, group="api/v1"):
        """Starting kubectl for each look would take the guest's processor time."""
        request = urllib.request.Request(f"{self._server}/{group}/{kind}",
                                         headers={"Authorization": f"Bearer {self._token}"})
        trust = ssl.create_default_context(cafile=self.outside.authority.path)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                             urllib.request.HTTPSHandler(context=trust))
        with self.outside.call(opener.open, request) as reply:
            return json.load(reply)["items"]

    def pods(self, namespace, prefix):
        return [pod for pod in self.list(f"namespaces/{namespace}/pods")
                if pod["metadata"]["name"].startswith(prefix)]

    def wait(self, condition, what):
        """Meanwhile it does the work of the cluster's name server and of a policy plugin."""
        deadline = time.monotonic() + PATIENCE
        while True:
            self._follow()
            if value := condition():
                return value
            assert time.monotonic() < deadline, f"gave up waiting for {what}:\n" + self.kubectl(
                "get", "events,pods", "--all-namespaces").stdout + self.machine.sh(
                "tail -n 20 /var/log/kubelet /var/log/pods/*/*/*.log || true")
            time.sleep(2)

    def _follow(self):
        for service in self.list("services"):
            name = "{name}.{namespace}.svc".format(**service["metadata"])
            self.outside.dns.set(f"{name}.cluster.local", service["spec"]["clusterIP"])
        rules = network_policy.translate(self.list("networkpolicies", "apis/networking.k8s.io/v1"),
                                         self.list("pods"), self.list("namespaces"))
        if rules != self._rules:
            self.machine.sh(f"nft --file - <<'END'\n{rules}\nEND")
            self._rules = rules


def is_true(thing, condition):
    return any((each["type"], each["status"]) == (condition, "True")
               for each in thing["status"].get("conditions", []))

"""Runs a pod's manifest as a kubelet would, with namespaces in place of a container engine.

It follows the commands, variables, users, capabilities, volumes and HTTP probes in the manifest.
The proxy's containers get the Containerfile's files and settings; any other gets the machine's
/usr. It applies no resource limit and no seccomp profile.
"""

import contextlib
import functools
import http.client
import json
import os
import re
import secrets
import shutil
import signal
import subprocess

import yaml

from ..process import SOURCE, assert_no_sanitizer_report, build_directory, clean_environment, run
from ..wait import PATIENCE, wait_for
from .node_network import NAME_SERVER, Namespace

EXAMPLE = SOURCE / "conf/kubernetes/example"
IMAGE = "registry.example.com/vaultproxy:0.1.0"
SIDECAR = ["--policy", EXAMPLE / "policy.yaml", "--credentials", "agent-credentials"]
MACHINE = ["--ro-bind", "/usr", "/usr", *(word for name in ("bin", "sbin", "lib", "lib64")
                                          for word in ("--symlink", f"usr/{name}", f"/{name}"))]


def load_objects(*texts):
    return [item for text in texts for item in yaml.safe_load_all(text) if item]


def inject(manifest, *arguments, **options):
    return run([build_directory() / "vaultproxy", "inject", "--image", IMAGE, *arguments],
               stdin=manifest, env=clean_environment(EXAMPLE), **options)


@functools.cache
def _injected_example():
    return inject((EXAMPLE / "job.yaml").read_text(), *SIDECAR).stdout


def example_objects():
    return load_objects(_injected_example(), (EXAMPLE / "secret.yaml").read_text())


def find(objects, *kinds):
    (found,) = (item for item in objects if item["kind"] in kinds)
    return found


def secret(name, files):
    return {"kind": "Secret", "metadata": {"name": name}, "stringData": files}


def pod_template(objects):
    return find(objects, "Job", "Deployment")["spec"]["template"]


class Image:
    """What the Containerfile's last stage holds, made from the programs in BUILD."""

    def __init__(self, root, build, authority):
        self.root = root
        root.chmod(0o755)
        programs = [build / name for name in ("vaultproxy", "vaultctl", "vaultproxy-helper",
                                              "vaultproxy-keeper", "vaultproxy-gateway")]
        run([SOURCE / "conf/container/make-root", root, *programs], env=clean_environment(root),
            umask=0o022)
        (root / "etc/ssl/certs/ca-certificates.crt").write_bytes(authority.path.read_bytes())
        # What takes the container's user and capabilities.
        linked = run(["ldd", "/usr/bin/setpriv"], env=clean_environment(root)).stdout
        for path in "/usr/bin/setpriv", *re.findall(r"=> (\S+)", linked):
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / path[1:])
        text = (SOURCE / "Containerfile").read_text().replace("\\\n", "")
        settings = dict(re.findall(r"^(ENV|ENTRYPOINT) (.*)", text, re.MULTILINE))
        self.env = dict(word.split("=") for word in settings["ENV"].split())
        self.entrypoint = json.loads(settings["ENTRYPOINT"])


def project(directory, files, mode, group):
    """Writes or updates a ConfigMap's or Secret's volume as the kubelet does: by one rename."""
    earlier = list(directory.glob("..version*"))
    version = directory / f"..version{secrets.token_hex(8)}"
    version.mkdir()
    version.chmod(0o755)
    for name, text in files.items():
        (version / name).write_text(text)
        (version / name).chmod(mode)
        os.chown(version / name, 0, group)
    (directory / "..data_tmp").symlink_to(version.name)
    (directory / "..data_tmp").rename(directory / "..data")
    for name in files.keys() - set(os.listdir(directory)):
        (directory / name).symlink_to(f"..data/{name}")
    for old in earlier:
        shutil.rmtree(old)


class Pod:
    """The pod of the Job or Deployment in OBJECTS, which also has its ConfigMaps and Secrets.

    `family` is that of the pod's first address and of its name server.
    """

    def __init__(self, root, node, image, objects, family=4):
        self.root, self.node, self.image, self.objects = root, node, image, objects
        self.spec = pod_template(objects)["spec"]
        self.name = "agent-" + secrets.token_hex(3)
        self.network = Namespace()
        self.addresses = node.attach(self.network)
        self.address = self.addresses[family]
        self.token = secrets.token_hex(16)
        self._proxy = None
        self._containers = {container["name"]: container for container in
                            self.spec.get("initContainers", []) + self.spec["containers"]}
        (root / "resolv.conf").write_text(
            f"search default.svc.cluster.local\nnameserver {NAME_SERVER[family]}\n"
            "options ndots:5\n")
        (root / "resolv.conf").chmod(0o644)
        for volume in self.spec["volumes"]:
            (root / volume["name"]).mkdir()
            (root / volume["name"]).chmod(0o777)
        self.sync()

    def sync(self):
        """Brings the volumes up to date with the objects."""
        named = {(item["kind"], item["metadata"]["name"]): item for item in self.objects}
        for volume in self.spec["volumes"]:
            if "configMap" in volume:
                files = named["ConfigMap", volume["configMap"]["name"]]["data"]
                if "items" in volume["configMap"]:
                    files = {item["path"]: files[item["key"]]
                             for item in volume["configMap"]["items"]}
            elif "secret" in volume:
                files = named["Secret", volume["secret"]["secretName"]]["stringData"]
            elif "projected" in volume:
                files = {source["serviceAccountToken"]["path"]: self.token
                         for source in volume["projected"]["sources"]}
            else:
                continue
            mode = volume.get("secret", {}).get("defaultMode", 0o644)
            group = self.spec["securityContext"].get("fsGroup", 0)
            project(self.root / volume["name"], files, mode, group)

    def _value(self, variable):
        if "value" in variable:
            return variable["value"]
        return {"metadata.name": self.name}[variable["valueFrom"]["fieldRef"]["fieldPath"]]

    def _launch(self, name, command):
        """Returns the arguments of bwrap that run a container, and its environment."""
        container = self._containers[name]
        security = {**self.spec["securityContext"], **container["securityContext"]}
        ours = "/vaultproxy:" in container["image"]
        words = ["--die-with-parent", "--unshare-pid", "--as-pid-1", "--chdir", "/",
                 *(["--bind", self.image.root, "/"] if ours else MACHINE), "--proc", "/proc",
                 "--dev", "/dev", "--perms", "0755", "--dir", "/etc",
                 "--ro-bind", self.root / "resolv.conf", "/etc/resolv.conf"]
        for mount in container["volumeMounts"]:
            words += ["--perms", "0755", "--dir", mount["mountPath"],
                      "--ro-bind" if mount.get("readOnly") else "--bind", self.root / mount["name"],
                      mount["mountPath"]]
        if security.get("readOnlyRootFilesystem"):
            words += ["--remount-ro", "/"]
        assert security["capabilities"]["drop"] == ["ALL"], "the default set is not modelled"
        assert security["allowPrivilegeEscalation"] is False, "bwrap always sets no_new_privs"
        added = "".join(f",+{name.lower()}" for name in security["capabilities"].get("add", []))
        words += ["/usr/bin/setpriv", "--reuid", security["runAsUser"], "--regid",
                  security["runAsGroup"], "--clear-groups", "--inh-caps=-all",
                  f"--bounding-set=-all{added}", "--pdeathsig=keep",
                  *(command or container.get("command", self.image.entrypoint)
                    + container.get("args", []))]
        env = {**(self.image.env if ours else {"PATH": "/usr/bin:/usr/sbin"}),
               **{variable["name"]: self._value(variable) for variable in container.get("env", [])}}
        return [shutil.which("bwrap"), *map(str, words)], env

    def run(self, name, *command, **options):
        """Runs the container NAME to its end, with COMMAND in place of its own if that is given."""
        words, env = self._launch(name, command)
        return self.network.call(run, words, env=env, **options)

    def spawn(self, name, *command, **options):
        words, env = self._launch(name, command)
        return self.network.call(subprocess.Popen, words, env=env, text=True, **options)

    def start(self):
        """Runs the init containers in their order, and starts the proxy."""
        for name in self._containers:
            if name == "vaultproxy":
                return self.start_proxy()
            self.run(name)

    def start_proxy(self):
        with open(self.root / "stdout", "a") as stdout, open(self.root / "stderr", "a") as stderr:
            self._proxy = self.spawn("vaultproxy", stdin=subprocess.DEVNULL, stdout=stdout,
                                     stderr=stderr)

        def started():
            assert self._proxy.poll() is None, f"the proxy exited:\n{self.log}"
            # The rules drop the refusal of a port on which nobody listens yet.
            return self.probe("startupProbe", patience=0.2)

        wait_for(started, "the startup probe")
        return self

    def get(self, port, path, patience=PATIENCE):
        """A request from the node. Returns the status, or None if there is no answer."""
        def request():
            client = http.client.HTTPConnection(self.address, port, patience)
            with contextlib.closing(client):
                client.request("GET", path)
                return client.getresponse().status
        with contextlib.suppress(OSError):
            return self.node.call(request)

    def probe(self, kind, name="vaultproxy", **options):
        return self.get(**self._containers[name][kind]["httpGet"], **options) == 200

    def stop_proxy(self, number=signal.SIGTERM):
        """Signals the container's first process, and returns its exit status."""
        proxy, self._proxy = self._proxy, None
        if proxy.poll() is None:
            with open(f"/proc/{proxy.pid}/task/{proxy.pid}/children") as children:
                os.kill(int(children.read()), number)
        try:
            return proxy.wait(PATIENCE)
        finally:
            proxy.kill()

    @property
    def log(self):
        path = self.root / "stderr"
        return path.read_text() if path.exists() else ""

    def audit(self, event):
        lines = map(json.loads, (self.root / "stdout").read_text().split("\n")[:-1])
        return [line for line in lines if line["event"] == event]

    def close(self):
        try:
            if self._proxy:
                self.stop_proxy()
            assert_no_sanitizer_report(self.log)
        finally:
            print(self.log, end="")  # pytest shows this if the test failed.
            self.network.close()

"""A gateway that knows pods by their service-account tokens, and `vaultproxy attach`."""

import base64
import concurrent.futures
import contextlib
import json
import threading

import pytest

from harness import clean_environment, procfs, respond, run, wait_for
from harness.client import Client, request_bytes
from harness.kubernetes.apiserver import ApiServer
from harness.kubernetes.attach import Attached, Reviewer, present, tls_listener
from harness.orchestrator import Orchestrator, control_settings, refusal

PODS = [
    {"namespace": "agents", "service_account": "agent", "profiles": ["default", "other"],
     "owner": "acme/ci"},
    {"namespace": "pool", "owner": "acme"},
    {"namespace": "their-pool", "owner": "globex"},
]


@pytest.fixture
def reviewer(origin, authority, tmp_path):
    return Reviewer(origin("127.0.0.1"), authority, tmp_path)


def policy(authority, api_server, lease="2m", pods=PODS, **more):
    return {"listen": [tls_listener(authority), "127.0.0.1:0"],
            "kubernetes": {**api_server, "lease": lease, "pods": pods},
            "profiles": {"other": {"rules": [{"host": "other.test"}]},
                         "admin": {"rules": [{"host": "admin.test"}]}}, **more}


def state_of(proxy, session):
    return proxy.control("GET", f"/v1/sessions/{session}").json()["state"]


def status_with(proxy, page, plain):
    """Uses a session's token as one who stole it from the relay would."""
    login = base64.b64encode(f"{page['session']}:{page['token']}".encode()).decode()
    with Client(proxy.addresses[1]) as client:
        client.send(request_bytes("GET", plain.url(), plain.authority,
                                  {"Proxy-Authorization": f"Basic {login}"}))
        return client.read_response().status


def test_a_pod_has_one_session_for_as_long_as_its_token_passes(proxy, authority, reviewer, api,
                                                               origin):
    plain = origin("plain.test", tls=False)
    secret = proxy.put("key", api, owner="acme/ci", env="API_KEY")
    proxy.start([api.rule(credential="key", budget={"requests": 3}), plain.rule()],
                **policy(authority, reviewer.settings, "1500ms"))
    token, name = reviewer.issue("agents")
    namesakes, _ = reviewer.issue("agents")
    namesake = present(proxy, authority, namesakes).json()
    with contextlib.closing(Attached(proxy, authority, token)) as pod:
        pod.wait_log("has session")
        assert pod.probe() == 0
        assert sorted(path.name for path in pod.trust.iterdir()) == [
            "apt.conf", "bundle.pem", "ca.pem", "env", "files.json", "truststore.p12", "wgetrc"]
        assert (pod.trust / "env").read_text() == "export API_KEY='vaultproxy-stand-in-key'\n"
        relay, = procfs.descendants(pod.process.pid)
        assert procfs.status(relay)["Seccomp"] == "2"
        assert run(["curl", "-sS", "--proxy", "http://%s:%d" % pod.address, "--cacert",
                    pod.trust / "bundle.pem", api.url(), plain.url("/1"), plain.url("/2")],
                   env=clean_environment(pod.root)).stdout == "okokok"
        assert api.requests[0].headers.get("Authorization") == f"Bearer {secret}"
        assert b"proxy-authorization" not in plain.received.lower()
        made, = proxy.audit("session_create", pod=name, pod_name="agent-0", owner="acme/ci",
                            tags={"pod": "agent-0"})
        proxy.wait_audit(count=3, pod=name, session=made["session"], decision="allow")

        # The relay adds the session's token to a workload's own, and the gateway takes neither.
        assert present(proxy, None, token, address=pod.address).status == 407

        # The lease runs out while no token passes, and a rotated one resumes with the same budget.
        del reviewer.statuses[token]
        wait_for(lambda: state_of(proxy, made["session"]) == "paused", "the lease to end")
        assert refusal(pod.get(api)) == (403, "pod_refused")
        rotated, _ = reviewer.issue("agents", uid=name.split("/")[2])
        pod.rotate(rotated)
        assert [pod.get(api).status for _ in range(3)] == [200, 200, 429]
        page = present(proxy, authority, rotated, "other").json()
        assert page["profile"] == "default"
        assert "no children" in proxy.control("POST", "/v1/sessions",
                                              {"parent": page["session"]}).text

        proxy.control("DELETE", f"/v1/sessions/{made['session']}")
        assert pod.get(api).status in (403, 407)
        pod.wait_log("was revoked")
    assert len(api.requests) == 3
    assert "was revoked" in present(proxy, authority, rotated).text

    # Its lease ran out along with the first pod's, and it is as live as any to its owner's removal.
    assert namesake["session"] != made["session"]
    assert state_of(proxy, namesake["session"]) == "paused"
    assert status_with(proxy, namesake, plain) == 503
    proxy.reload([api.rule()], **policy(authority, reviewer.settings,
                                        tenants={"acme": {"quota": {"sessions": 0}}}))
    assert "quota" in present(proxy, authority, namesakes).text
    proxy.control("DELETE", "/v1/owners/acme%2Fci")
    assert state_of(proxy, namesake["session"]) == "revoked"
    assert token not in proxy.log and token.encode() not in proxy.stored_bytes()


def test_only_what_the_policy_and_the_api_server_allow(proxy, authority, reviewer, api):
    proxy.start([api.rule()], **policy(authority, reviewer.settings))
    good, _ = reviewer.issue("agents")
    for number, (token, profile, cause) in enumerate([
        ("made.up", None, "does not accept"),
        ('a"b', None, "not a service account's token"),
        (reviewer.issue("agents", audiences=["https://kubernetes"])[0], None, "does not accept"),
        (reviewer.issue("agents", audiences=None)[0], None, "does not accept"),
        (reviewer.issue("agents", bound=False)[0], None, "not bound to a pod"),
        (reviewer.issue("agents", "default")[0], None, "no entry"),
        (reviewer.issue("agents2")[0], None, "no entry"),
        (good, "admin", "does not list"),
    ]):
        reply = present(proxy, authority, token, profile, f"127.0.1.{number + 1}")
        assert refusal(reply) == (403, "pod_refused") and cause in reply.text, reply.text
    assert "over TLS" in present(proxy, None, good, address=proxy.addresses[1]).text
    assert not proxy.audit("session_create")
    page = present(proxy, authority, good, "other").json()
    assert page["profile"] == "other"
    assert proxy.control("POST", f"/v1/sessions/{page['session']}/renew").status == 400

    reviewer.server.handler = respond("{}", 403)
    assert refusal(present(proxy, authority, "made.up")) == (503, "pod_unverified")
    proxy.wait_log("system:auth-delegator")

    # While one address has all the reviews that it may, a known pod's is still made.
    released = threading.Event()

    def stall(exchange):
        if json.loads(exchange.body)["spec"]["token"] != good:
            released.wait()
        reviewer.answer(exchange)

    reviewer.server.handler = stall
    proxy.reload()
    with concurrent.futures.ThreadPoolExecutor(5) as pool:
        before = len(reviewer.server.requests)
        flood = [pool.submit(present, proxy, authority, f"made.up{n}", None, "127.0.2.1")
                 for n in range(5)]
        try:
            wait_for(lambda: len(reviewer.server.requests) == before + 4, "four reviews")
            assert present(proxy, authority, good).json()["session"] == page["session"]
            assert len(reviewer.server.requests) == before + 5
        finally:
            released.set()
        assert {each.result().status for each in flood} <= {403, 503}

    proxy.reload([api.rule()], **policy(authority, reviewer.settings, pods=[
        {**PODS[0], "profiles": "default"}], tenants={"acme": {"quota": {"sessions": 1}}}))
    assert present(proxy, authority, reviewer.issue("agents")[0]).status == 403
    proxy.wait_log("quota")
    assert "no longer gives" in present(proxy, authority, good).text

    proxy.control("PUT", "/v1/profiles/stored", {"yaml": "rules: [{host: api.test}]"})
    (proxy.root / "typo.yaml").write_text(
        "{profiles: {agent: {rules: [{host: api.test}]}},\n"
        " kubernetes: {pods: [{namespace: a, profiles: [agent, stored, agnet]}]}}")
    warning, = proxy.vaultproxy("check", "--config", proxy.root / "typo.yaml").stderr.splitlines()
    assert "typo.yaml:2:" in warning and "no profile 'agnet'" in warning and "'agent'" in warning


def test_a_warm_pod_is_given_its_session_later(proxy, authority, reviewer, api):
    proxy.start([api.rule()], **policy(authority, reviewer.settings,
                                       control=control_settings(authority)))
    made = proxy.control("POST", "/v1/tokens/acme", {"scopes": ["sessions"], "tenant": "acme"})
    acme = Orchestrator(proxy, authority, made.json()["token"])

    def give(pod, **members):
        return acme.call("POST", "/v1/sessions", {"profile": "default", "pod": pod, **members})

    token, name = reviewer.issue("pool")
    theirs = reviewer.issue("their-pool")[1]
    proxy.control("POST", "/v1/sessions", {"profile": "default", "pod": theirs})
    assert proxy.audit("session_create", pod=theirs, owner="globex")
    assert give(theirs).status == 400
    assert give(theirs).text == give(reviewer.issue("nowhere")[1]).text
    assert "from the policy" in give(reviewer.issue("agents")[1]).text
    assert "UID" in give("pool/agent/agent-0").text
    assert proxy.control("POST", "/v1/sessions",
                         {"profile": "default", "pod": name, "owner": "acme2"}).status == 400

    with contextlib.closing(Attached(proxy, authority, token, "--profile", "admin")) as pod:
        pod.wait_log("waits to be given")
        assert (pod.trust / "bundle.pem").exists()
        assert refusal(pod.get(api)) == (403, "pod_waiting")
        given = acme.vaultctl("session", "create", "--profile", "default", "--owner", "acme/ann",
                              "--pod", name, "--json")
        assert "proxy_url" not in json.loads(given.stdout)
        assert pod.get(api).text == "ok"
        proxy.wait_audit(pod=name, owner="acme/ann", decision="allow")
        assert refusal(give(name)) == (409, "pod_taken")
    assert "session" not in present(proxy, authority, reviewer.issue("pool")[0]).json()


def test_replicas_give_a_pod_the_same_session(start_replicas, database, authority, reviewer,
                                              origin):
    plain = origin("plain.test", tls=False)
    replicas = start_replicas(2, [plain.rule(), {"use": "npm"}],
                              **policy(authority, reviewer.settings))
    token, name = reviewer.issue("agents")
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda each: present(each, authority, token).json(), replicas)
    assert (first["session"], first["token"]) == (second["session"], second["token"])
    assert status_with(replicas[0], first, plain) == 200

    # The session's token follows the pod's, and the one before it stays good.
    later = [present(replicas[0], authority, reviewer.issue("agents", uid=name[-36:])[0]).json()
             for _ in range(2)]
    assert [status_with(replicas[0], page, plain) for page in later] == [200, 200]
    assert [status_with(replicas[1], page, plain) for page in later] == [200, 200]
    assert status_with(replicas[1], first, plain) == 407
    replicas[0].control("DELETE", f"/v1/sessions/{first['session']}")
    assert "was revoked" in present(replicas[1], authority, token).text

    # A lease with such a name is of release 127ae64, whose npm preset denies less.
    database.sql("INSERT INTO vaultproxy_replicas VALUES ('0123', now() + '1h', 1000000)")
    assert present(replicas[0], authority, reviewer.issue("agents")[0]).status == 403
    replicas[0].wait_log("127ae64 lacks")


@pytest.mark.kubernetes
def test_with_a_real_api_server(proxy, authority, api, tmp_path):
    with contextlib.closing(ApiServer(tmp_path, authority)) as server:
        server.start().namespace("agents")

        def kubectl(*words):
            return server.kubectl("--namespace=agents", *words).stdout.strip()

        def start_pod():
            kubectl("run", "job", "--image=none",
                    '--overrides={"spec": {"serviceAccountName": "agent"}}')
            return kubectl("create", "token", "agent", "--audience=vaultproxy", *bound)

        bound = ["--bound-object-kind=Pod", "--bound-object-name=job"]
        kubectl("create", "clusterrolebinding", "reviews", "--clusterrole=system:auth-delegator",
                "--serviceaccount=agents:default")
        (tmp_path / "own").write_text(kubectl("create", "token", "default"))
        port = kubectl("config", "view", "-o", "jsonpath={..server}").rsplit(":", 1)[1]
        proxy.env.update(KUBERNETES_SERVICE_HOST="127.0.0.1", KUBERNETES_SERVICE_PORT=port)
        proxy.start([api.rule()], **policy(
            authority, {"ca_file": str(authority.path), "token_file": str(tmp_path / "own")}, "4s"))
        with contextlib.closing(Attached(proxy, authority, start_pod())) as pod:
            pod.wait_log("has session")
            assert pod.get(api).text == "ok"
            uid = kubectl("get", "pod", "job", "-o", "jsonpath={.metadata.uid}")
            made, = proxy.audit("session_create", pod=f"agents/agent/{uid}", pod_name="job")
            unbound = ["--audience=vaultproxy"]
            for words, cause in (bound, "does not accept"), (unbound, "not bound"):
                token = kubectl("create", "token", "agent", *words)
                assert cause in present(proxy, authority, token).text
            kubectl("delete", "pod", "job")
            namesake = present(proxy, authority, start_pod()).json()
            assert namesake["session"] != made["session"]
            wait_for(lambda: state_of(proxy, made["session"]) == "paused", "the lease to end",
                     timeout=60)
            assert pod.get(api).status == 403

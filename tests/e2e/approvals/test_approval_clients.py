"""Whether a client still waits for an approval, as the control API tells it."""

import base64
import os
import signal

from harness import wait_for
from harness.approver import Approver


def hold(session, api, body=b"{}"):
    client = session.tunnel(api)
    client.send_request("PUT", "/merge", body=body)
    return client


def test_waiting_follows_the_clients_of_a_request(proxy, api, approver):
    session = proxy.serve([api.rule(action="ask", remember=True)])
    body = "é \\xc3".encode()

    def wait_until(waiting):
        wait_for(lambda: approver.listing()[0]["waiting"] is waiting, f"waiting to be {waiting}")

    client = hold(session, api, body)
    approval = approver.wait()
    wait_until(True)
    assert base64.b64decode(approver.show(approval)["preview_base64"]).endswith(b"\n" + body)
    client.close()
    wait_until(False)

    hold(session, api, body)
    wait_until(True)
    os.kill(proxy.gateway_pid, signal.SIGKILL)
    wait_until(False)

    client = hold(session, api, body)
    wait_until(True)
    assert api.requests == []
    assert proxy.control("POST", f"/v1/approvals/{approval}/approve", {}).json()["waiting"] is True
    assert client.read_response().status == 200

    client = hold(session, api, b"another")
    approval = approver.wait()
    client.close()
    wait_until(False)
    proxy.control("POST", f"/v1/approvals/{approval}/approve", {"remember": True})
    proxy.wait_audit("request", request_id=approver.show(approval)["request_id"],
                     outcome="not_sent")
    assert len(api.requests) == 1


def test_a_replica_does_not_claim_that_nobody_waits_at_another(start_replicas, api):
    first, second = start_replicas(2, [api.rule(action="ask")])
    hold(first.session(), api)

    approval = Approver(second).wait()

    assert Approver(first).show(approval)["waiting"] is True
    assert Approver(second).show(approval)["waiting"] is None


def test_a_client_that_left_while_behind_another_request_is_not_waiting(proxy, origin, approver):
    site, other = origin("new.test"), origin("other.test")
    proxy.start(profiles={"asking": {"unlisted": "ask", "rules": []}},
                approvals={"command": ["true"]})
    session = proxy.session("asking")
    ahead = hold(session, site)
    first = approver.wait()
    behind = hold(session, site, b"behind")
    # Once a later request has its approval, the keeper has heard of this one.
    hold(session, other)
    approver.deny(approver.wait(2))
    behind.close()
    proxy.wait_audit("request", reason="client_closed")

    approver.approve(first)

    assert ahead.read_response().status == 200
    assert approver.show(approver.wait())["waiting"] is False

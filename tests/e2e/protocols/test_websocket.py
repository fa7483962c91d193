"""WebSocket, with real peers and with exact frames."""

import asyncio
import os
import ssl

import pytest
# Debian 12 has only this interface, and Debian 13 has it beside a new one.
from websockets.legacy import client as ws_client, server as ws_server

from harness import PATIENCE, request_bytes, respond, wait_for
from harness.http2 import H2Client
from harness.websocket import (BINARY, CLOSE, FINAL, HANDSHAKE, MORE, PING, TEXT, accept, frame,
                               read_frame, shake)


def test_a_real_client_talks_to_a_real_server(proxy, authority, dns):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority.issue("api.test"))
    dns.pinned["api.test"] = "127.0.0.1"
    seen = []

    async def echo(peer):
        seen.append(peer.request_headers["Authorization"])
        await peer.send(seen[-1])
        async for message in peer:
            await peer.send(message)

    async def talk():
        async with ws_server.serve(echo, "127.0.0.1", 0, ssl=context, subprotocols=["chat"],
                                   max_size=None) as server:
            host = f"api.test:{server.sockets[0].getsockname()[1]}"
            secret = proxy.put("api", host)
            session = proxy.serve([{"host": host, "credential": "api", "websocket": True}])
            async with ws_client.connect(
                    f"wss://{host}/", sock=session.connect(host).sock, ssl=session.tls_context(),
                    server_hostname="api.test", subprotocols=["chat"], max_size=None) as peer:
                assert (peer.subprotocol, peer.extensions) == ("chat", [])
                assert await peer.recv() == "Bearer " + "*" * len(secret)
                for message in "", "tok_", "é" * 100_000, os.urandom(3 << 20), bytes(126):
                    await peer.send(message)
                    assert await peer.recv() == message
                await (await peer.ping(b"there?"))
            assert (peer.close_code, seen) == (1000, [f"Bearer {secret}"])

    asyncio.run(asyncio.wait_for(talk(), PATIENCE))

    line, = proxy.wait_audit()
    assert (line["status"], line["outcome"], line["credential"]) == (101, "complete", "api")
    assert min(line["bytes_up"], line["bytes_down"]) > 3 << 20


def test_a_secret_is_masked_across_fragments_and_in_control_frames(proxy, api):
    secret = proxy.put("api", api).encode()
    masked = b"*" * len(secret)
    api.handler = accept(
        frame(TEXT, secret[:9]) + frame(FINAL | PING, secret) + frame(MORE, secret[9:20])
        + frame(MORE) + frame(FINAL | MORE, secret[20:])
        + frame(FINAL | CLOSE, b"\x03\xe8" + secret), Echo=secret.decode())

    client = shake(proxy.serve([api.rule(credential="api", websocket=True)]), api)

    assert [read_frame(client) for _ in range(3)] == [
        (FINAL | PING, masked), (FINAL | TEXT, masked), (FINAL | CLOSE, b"\x03\xe8" + masked)]
    assert secret not in client.received


def test_early_frames_are_kept_and_nothing_follows_a_close(proxy, api):
    api.handler = accept(frame(FINAL | TEXT, b"down"))
    early = (frame(FINAL | TEXT, b"up", True) + frame(FINAL | CLOSE, masked=True)
             + frame(FINAL | TEXT, b"late", True))

    client = shake(proxy.serve([api.rule(websocket=True)]), api, early)

    assert read_frame(client) == (FINAL | TEXT, b"down")
    wait_for(lambda: len(api.requests[0].frames) >= 2)
    client.close()
    api.wait_closed()
    assert api.requests[0].frames == [(FINAL | TEXT, b"up"), (FINAL | CLOSE, b"")]


def bad_frames(masked):
    bit = masked << 7
    return [frame(FINAL | TEXT, b"x", not masked), frame(FINAL | 0x40 | TEXT, b"x", masked),
            frame(FINAL | 3, b"x", masked), frame(FINAL | 11, b"x", masked),
            frame(PING, b"x", masked), frame(FINAL | MORE, b"x", masked),
            frame(TEXT, b"x", masked) + frame(FINAL | BINARY, b"x", masked),
            bytes([FINAL | PING, bit | 126, 0, 126]) + bytes(130),
            bytes([FINAL | BINARY, bit | 127]) + b"\xff" * 12,
            b"GET /smuggled HTTP/1.1\r\nHost: api.test\r\n\r\n"]


def test_a_clients_bad_frame_ends_the_socket(proxy, api):
    api.handler = accept()
    session = proxy.serve([api.rule(websocket=True)])

    for bad in bad_frames(True):
        client = shake(session, api)
        client.send(bad)
        assert client.read_to_end() == b""

    api.wait_closed()
    assert [seen.frames for seen in api.requests] == [[]] * 10
    proxy.wait_audit(count=10, reason="bad_request")


def test_an_origins_bad_frame_ends_the_socket(proxy, api):
    session = proxy.serve([api.rule(websocket=True)])

    for bad in bad_frames(False):
        api.handler = accept(bad)
        assert shake(session, api).read_to_end() == b""

    proxy.wait_audit(count=10, reason="bad_response")


@pytest.mark.parametrize("changes", [
    {"Sec-WebSocket-Accept": "d3Jvbmc="}, {"Upgrade": "h2c"},
    {"Sec-WebSocket-Extensions": "permessage-deflate"}], ids=["key", "protocol", "extension"])
def test_a_wrong_answer_to_the_handshake_gives_502(proxy, api, changes):
    api.handler = accept(**changes)

    reply = proxy.serve([api.rule(websocket=True)]).get(api.url(), HANDSHAKE)

    assert reply.verdict == (502, "bad_response")


def test_a_handshake_needs_its_rule_and_its_form(proxy, api):
    session = proxy.serve([api.rule(paths=["/ws"], websocket=True), api.rule()])

    assert session.get(api.url("/other"), HANDSHAKE).verdict == (403, "websocket_not_allowed")
    for change in ({"Sec-WebSocket-Key": "c2hvcnQ="}, {"Sec-WebSocket-Version": "8"},
                   {"Connection": "keep-alive"}):
        assert session.get(api.url("/ws"), {**HANDSHAKE, **change}).status == 400
    assert session.request("POST", api.url("/ws"), HANDSHAKE).status == 400
    assert session.request("GET", api.url("/ws"), HANDSHAKE, "body").status == 400
    assert api.connections == []


def test_a_declined_handshake_leaves_a_connection_under_policy(proxy, api):
    api.handler = respond("no", 426)
    client = proxy.serve([api.rule(paths=["/ws"], websocket=True)]).tunnel(api)

    client.send(request_bytes("GET", "/ws", api.authority, HANDSHAKE)
                + request_bytes("GET", "/smuggled", api.authority))

    assert [client.read_response().status for _ in range(2)] == [426, 403]
    assert api.targets == ["/ws"]


def test_no_other_upgrade_becomes_a_tunnel(proxy, api):
    api.handler = accept()
    session = proxy.serve([api.rule(websocket=True)])
    key = {"sec-websocket-key": HANDSHAKE["Sec-WebSocket-Key"]}

    assert session.get(api.url(), {**HANDSHAKE, "Upgrade": "h2c"}).verdict == (502, "bad_response")
    assert H2Client(session, api).get("/", key).verdict == (502, "bad_response")
    assert b"upgrade" not in api.received.lower()


@pytest.mark.parametrize("reason", ["session_revoked", "halted", "global_deny"])
def test_revocation_a_halt_or_a_global_denial_closes_the_socket(proxy, api, reason):
    api.handler = accept()
    session = proxy.serve([api.rule(websocket=True)])
    client = shake(session, api)

    if reason == "session_revoked":
        session.revoke()
    elif reason == "halted":
        proxy.vaultctl("halt")
    else:
        proxy.reload([api.rule(websocket=True)], global_={"deny": [api.rule()]})

    assert client.read_to_end() == b""
    api.wait_closed()
    assert proxy.wait_audit(reason=reason)[0]["outcome"] == "cut"

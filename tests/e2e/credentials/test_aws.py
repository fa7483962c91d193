"""A request signed with stand-in keys is signed again. botocore's signer checks the result."""

import hashlib
import io
import os
import sys

import pytest

from harness import LAST_CHUNK, chunk, wait_for
from harness.aws import signed, store_keys

CLIENT = """
import boto3, botocore.config, sys
def client(service):
    return boto3.client(service, region_name="eu-west-1", endpoint_url=sys.argv[1],
                        config=botocore.config.Config(signature_version="s3v4" if service == "s3"
                                                      else "v4", retries={"max_attempts": 0}))
"""


def stored(request):
    """The object that S3 would keep. Since 1.36, boto3 sends it in chunks with a checksum."""
    if request.headers.get("Content-Encoding") != "aws-chunked":
        return request.body
    rest, parts = io.BytesIO(request.body), []
    while size := int(rest.readline(), 16):
        parts.append(rest.read(size))
        assert rest.readline() == b"\r\n"
    return b"".join(parts)


@pytest.fixture
def keys(proxy, api):
    return store_keys(proxy, api)


@pytest.fixture
def session(proxy, api, keys):
    return proxy.serve([api.rule(credential="aws")], limits={"held_body": "2MiB"})


def test_boto3_reads_and_writes_with_keys_that_it_never_holds(api, session, keys):
    session.run(sys.executable, "-c", CLIENT + """
s3 = client("s3")
s3.put_object(Bucket="b", Key="a b/ü+//x", Body=b"x" * 3_000_000, Metadata={"m": "a   b"})
assert s3.get_object(Bucket="b", Key="k", VersionId="1/2 3", PartNumber=1)["Body"].read() == b"{}"
client("dynamodb").put_item(TableName="abc", Item={"a": {"S": "b"}})
client("lambda").get_function(FunctionName="arn:aws:lambda:eu-west-1:123456789012:function:f")
""", api.url(""))

    assert [request.method for request in api.requests] == ["PUT", "GET", "POST", "GET"]
    assert stored(api.requests[0]) == b"x" * 3_000_000
    assert session.env["AWS_ACCESS_KEY_ID"].encode() not in api.received
    assert keys.secret_key not in str(session.info) and keys.token not in str(session.info)


@pytest.mark.parametrize("service", ["s3tables", "s3vectors"])
def test_a_service_that_is_only_named_like_s3_is_signed_in_the_usual_way(api, session, service):
    answer = session.request("POST", api.url("/tables/arn%3Aaws%2Fb"), signed(service), b"{}")

    assert answer.status == 200
    assert api.requests[0].headers.get("X-Amz-Content-SHA256") is None


def test_a_presigned_url_is_signed_again_without_its_own_signature(api, session):
    url = session.run(sys.executable, "-c", CLIENT + """
print(client("s3").generate_presigned_url("get_object", {"Bucket": "b", "Key": "k",
                                                         "VersionId": "7"}))
""", api.url("")).stdout.strip()

    assert session.get(url).status == 200
    assert api.targets == ["/b/k?versionId=7"]


@pytest.mark.parametrize("payload", ["hash", "UNSIGNED-PAYLOAD",
                                     "STREAMING-UNSIGNED-PAYLOAD-TRAILER"])
def test_a_payload_that_needs_no_hashing_is_never_held_whole(api, session, payload):
    body = os.urandom(3 << 20)
    if payload.startswith("STREAMING"):
        body = chunk(body) + b"0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n"
    declared = hashlib.sha256(body).hexdigest() if payload == "hash" else payload
    client = session.tunnel(api)

    client.send_request("PUT", "/b/k", signed(X_Amz_Content_SHA256=declared,
                                              Transfer_Encoding="chunked"), chunk(body[:-1]))
    wait_for(lambda: api.requests)
    client.send(chunk(body[-1:]) + LAST_CHUNK)

    assert client.read_response().status == 200
    assert api.requests[0].body == body


def test_what_cannot_be_signed_is_refused_with_the_cause(api, session):
    per_chunk = session.request("PUT", api.url("/b/k"), signed(
        X_Amz_Content_SHA256="STREAMING-AWS4-HMAC-SHA256-PAYLOAD"), b"x")
    unsigned = session.get(api.url("/b/k"))
    listing = signed()["Authorization"].replace("host;", ";" * 300)
    many = session.get(api.url("/b/k"), signed(Authorization=listing))
    large = session.request("POST", api.url("/"), signed("sqs"), b"x" * 3_000_000)
    endless = session.request("POST", api.url("/"), signed("sqs", Transfer_Encoding="chunked"),
                              chunk(b"x" * 2_200_000))

    assert per_chunk.verdict == unsigned.verdict == many.verdict == (400, "cannot_sign")
    assert "each chunk has a signature" in per_chunk.json()["message"]
    assert "stand-in keys" in unsigned.json()["message"]
    assert "too many fields" in many.json()["message"]
    assert large.verdict == endless.verdict == (413, "body_too_large")
    assert not api.connections


def test_held_bodies_are_limited_for_each_session(proxy, api, keys):
    session = proxy.serve([api.rule(credential="aws")], limits={"held_session": "64KiB"})
    fields = signed("sqs", Transfer_Encoding="chunked")
    for _ in range(2):
        session.tunnel(api).send_request("POST", "/", fields, chunk(b"x" * 40_000))

    assert proxy.wait_audit()[0]["reason"] == "too_much_held"
    assert proxy.session().request("POST", api.url(), signed("sqs"), b"x" * 40_000).status == 200


def test_an_echoed_session_token_is_masked(api, session, keys):
    api.handler = lambda exchange: exchange.respond(exchange.head)

    echo = session.get(api.url("/b/k"), signed()).text

    assert "*" * len(keys.token) in echo and keys.token not in echo


def test_a_session_token_is_masked_in_the_bytes_of_a_canonical_request(api, session, keys):
    spaced = keys.token.encode().hex(" ")
    api.handler = lambda exchange: exchange.respond(f"<Bytes>3a {spaced} 0a</Bytes>", 403)

    echo = session.get(api.url("/b/k"), signed()).text

    assert echo == f"<Bytes>3a {'*' * len(spaced)} 0a</Bytes>"


def test_an_approved_request_is_signed_although_each_try_has_its_own_date(proxy, api, keys):
    session = proxy.serve([api.rule(credential="aws", action="ask")], approvals={"hold": "0s"})
    command = [sys.executable, "-c", CLIENT + 'client("s3").put_object(Bucket="b", Key="k", '
               'Body=b"text")', api.url("")]
    session.run(*command, status=1)
    approval, = proxy.control("GET", "/v1/approvals").json()
    assert api.connections == []
    proxy.vaultctl("approval", "approve", approval["id"])
    session.run(*command)
    assert [stored(request) for request in api.requests] == [b"text"]


def test_an_upload_in_aws_chunks_is_approved_as_the_bytes_that_are_sent(proxy, api, keys):
    session = proxy.serve([api.rule(credential="aws", action="ask")], approvals={"hold": "0s"})
    fields = signed(X_Amz_Content_SHA256="STREAMING-UNSIGNED-PAYLOAD-TRAILER",
                    Content_Encoding="aws-chunked")
    body = chunk(b"the report") + b"0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n"

    def put(content):
        return session.request("PUT", api.url("/b/k"), fields, content)

    assert put(body).error == "approval_pending"
    approval, = proxy.control("GET", "/v1/approvals").json()
    shown = proxy.vaultctl("approval", "show", approval["id"]).stdout
    assert "the report" in shown and "x-amz-checksum-crc32:AAAAAA==" in shown
    proxy.vaultctl("approval", "approve", approval["id"])

    assert put(body.replace(b"AAAAAA", b"secret")).error == "approval_pending"
    assert put(body).status == 200
    assert [(each.headers.get("Content-Encoding"), each.body) for each in api.requests] == [
        ("aws-chunked", body)]

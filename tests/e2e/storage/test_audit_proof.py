"""`vaultctl audit verify --public-key` proves a log with no vault, and says how far."""

import gzip
import hashlib
import json
import shutil
import subprocess

from harness import PATIENCE, wait_for

DIAGNOSTIC = json.dumps({"ts": "2030-01-02T03:04:05.000Z", "level": "info", "event": "diagnostic",
                         "process": "keeper", "message": "listening"}) + "\n"


def save_key(proxy):
    key = proxy.root / "audit.pem"
    key.write_text(proxy.vaultctl("audit", "key").stdout)
    return key


def prove(proxy, key, *arguments, **options):
    return proxy.vaultctl("audit", "verify", "--public-key", key, *arguments, **options)


def test_a_sidecars_log_verifies_after_its_state_is_deleted(make_proxy, api):
    proxy = make_proxy()
    proxy.write_policy([api.rule()], audit={"output": "stdout"})
    proxy.launch("--init")
    key = save_key(proxy)
    proxy.session().get(api.url("/paid"))
    proxy.stop()
    first_run = proxy.stdout
    proxy.start().stop()
    own, collected = proxy.home / "audit.jsonl", proxy.root / "collected"
    collected.write_text(DIAGNOSTIC + proxy.stdout.replace("\n", "\n" + DIAGNOSTIC, 2))
    assert "no MAC: 3" in proxy.vaultctl("audit", "verify", collected).stdout
    collected.write_text(proxy.stdout + DIAGNOSTIC.replace("{", '{"seq": 1, '))
    assert "inserted" in proxy.vaultctl("audit", "verify", collected, status=1).stderr
    own.write_text(DIAGNOSTIC + proxy.stdout)
    assert "audit.jsonl:1: " in proxy.vaultctl("audit", "verify", status=1).stderr
    shutil.rmtree(proxy.home)
    log = proxy.stdout
    lines, second_run = log.splitlines(keepends=True), log[len(first_run):]
    values = {json.loads(run.splitlines()[0])["public_key"] for run in (first_run, second_run)}
    assert values == {key.read_text().splitlines()[1]}

    said = prove(proxy, key, stdin=log).stdout
    assert said.startswith(f"ok: signatures cover {len(lines)} of the {len(lines)} lines")
    assert "ends with a signed shutdown" in said
    saved = proxy.root / "saved"
    saved.write_text(log)
    assert "proves nothing" in prove(proxy, saved, saved).stderr
    prove(proxy, values.pop(), "-", stdin=log)

    last = json.loads(lines[-1])
    forged = json.dumps({"v": 1, "chain": last["chain"], "seq": last["seq"] + 1, "ts": last["ts"],
                         "event": "shutdown", "key": 1, "prev": last["mac"], "mac": "0" * 32},
                        separators=(",", ":")) + "\n"
    for changed, status, words in [
        (log.replace("/paid", "/free"), 1, "was edited"),
        (log + DIAGNOSTIC.replace("{", '{"decision": "allow", '), 1, "inserted"),
        (log.replace("\n", "\r\n"), 1, "carriage return"),
        (log + "vaultproxy: all is well\n", 3, "unchecked"),
        (log + forged, 3, "lines after the last signature: 1"),
        (log[:-40], 3, "does not end with a signed shutdown"),
        (second_run, 3, "rotated away or removed"),
        ("".join(lines[1:]), 3, "which could say anything: 2"),
    ]:
        result = prove(proxy, key, stdin=changed, status=status)
        assert words in result.stdout + result.stderr
    # A search takes no line from within a diagnostic.
    request = next(each for each in lines if "/paid" in each).replace("/paid", "/free")
    saved.write_text(log + DIAGNOSTIC.replace('"listening"', json.dumps("\n" + request)))
    prove(proxy, key, saved, status=1)
    assert proxy.vaultctl("audit", "search", "--json", saved).stdout == log
    other = save_key(make_proxy().init())
    assert "another public key" in prove(proxy, other, saved, status=1).stderr
    assert "no Ed25519 public key" in prove(proxy, proxy.config, saved, status=1).stderr


def run_in_container(proxy, *flags):
    """Returns the lines of a run whose standard output and standard error are one stream."""
    path = proxy.root / "container.log"
    with path.open("wb") as log:
        process = subprocess.Popen([proxy.build / "vaultproxy", "serve", *flags], env=proxy.env,
                                   stdout=log, stderr=log)
    try:
        wait_for(lambda: "listening" in path.read_text(), "the proxy's start")
        proxy.vaultctl("reload")
    finally:
        process.terminate()
        assert process.wait(PATIENCE) == 0
    return path.read_text().splitlines(keepends=True)


def test_an_edit_of_a_containers_log_fails_or_is_named_as_not_covered(make_proxy, api):
    proxy = make_proxy()
    proxy.write_policy([api.rule()], audit={"output": "stdout"})
    first, second = run_in_container(proxy, "--init"), run_in_container(proxy)
    key = save_key(proxy)
    shutil.rmtree(proxy.home)
    log = first + second
    said = [line for line in log if json.loads(line)["event"] == "diagnostic"]
    chain = [line for line in log if line not in said]

    def verify(*files, flags=(), status=0):
        paths = [proxy.root / f"part{-number}" for number in range(len(files))]
        for path, lines in zip(paths, files):
            path.write_text("".join(lines))
        result = prove(proxy, key, *flags, *paths, status=status)
        return result.stdout + result.stderr

    def changed(lines, old, *new):
        return [each for line in lines for each in (new if line is old else [line])]

    last = hashlib.sha256(chain[-1].encode()).hexdigest()
    pins = "--last", last, "--with-diagnostics"
    assert f"cover {len(said)} of the {len(said)} diagnostics" in verify(log, flags=pins)
    assert f"--last {last}" in verify(said, chain)
    cut = log.index(said[1])
    verify(log[cut:], log[:cut], flags=["--last", str(len(chain))])
    assert "unsigned diagnostic" not in verify(second, status=3)

    edited = said[1].replace('"info"', '"infO"')
    assert f"part0:{cut + 1}: this diagnostic was edited" in verify(
        changed(log, said[1], edited), status=1)
    for lines in said[1:], said[:-1], [said[1], said[0], *said[2:]]:
        assert "diagnostic" in verify(chain, lines, status=1)
    verify(changed(second, said[-1], edited), status=1)
    for lines in [DIAGNOSTIC, *log], [*log, DIAGNOSTIC], changed(log, said[1], said[1], said[1]):
        assert "first unsigned diagnostic" in verify(lines, status=3)

    assert "whole runs, were cut from the end" in verify(first)
    assert json.loads(verify(first, flags=["--json"]))["end_is_known"] is False
    assert "was cut" in verify(first, flags=pins, status=1)
    assert "was cut" in verify(first, flags=["--last", str(len(chain))], status=1)
    assert "not here: signed diagnostics" in verify(chain)
    assert "are missing" in verify(chain, flags=pins, status=1)
    assert "--last takes" in verify(log, flags=["--last", last[1:]], status=2)
    listing = next(line for line in chain if "log_diagnostics" in line)
    assert json.loads(listing)["hashes"][0] == hashlib.blake2b(
        said[0].rstrip().encode(), digest_size=32).hexdigest()


def check_as_the_manual_says(proxy, key, lines):
    """Checks the last of LINES with openssl and hashlib."""
    line, record = lines[-1], json.loads(lines[-1])
    hashes = [hashlib.blake2b(each, digest_size=32).digest()
              for each in lines[-1 - record["lines"]:-1]]
    assert hashlib.blake2b(b"".join(hashes), digest_size=32).hexdigest() == record["digest"]
    message, signature = proxy.root / "message", proxy.root / "signature"
    message.write_bytes(b"vaultproxy audit signature 1\n" + line[:line.index(b',"signature":')]
                        + line[line.index(b',"key":'):line.index(b',"mac":')])
    signature.write_bytes(bytes.fromhex(record["signature"]))
    subprocess.run(["openssl", "pkeyutl", "-verify", "-pubin", "-inkey", key, "-rawin",
                    "-in", message, "-sigfile", signature], check=True, capture_output=True)


def test_signatures_span_rotation_a_rekey_offline_changes_and_a_crash(proxy, api):
    key = save_key(proxy)
    log, old = proxy.home / "audit.jsonl", proxy.home / "audit.jsonl.1"
    session = proxy.serve([api.rule()])
    log.rename(old)
    session.get(api.url())
    [request] = proxy.wait_audit()
    assert proxy.audit(signatures=True)[0]["public_key"] in key.read_text()
    wait_for(lambda: proxy.audit("log_signed")[-1:] and
             proxy.audit("log_signed")[-1]["seq"] > request["seq"], "a signature")
    proxy.stop()
    proxy.vaultctl("rekey")
    old.write_bytes(gzip.compress(old.read_bytes()))

    assert json.loads(prove(proxy, key, "--json", log, old).stdout)["complete"]
    assert not json.loads(prove(proxy, key, "--json", log, status=3).stdout)["has_start"]
    check_as_the_manual_says(proxy, key, log.read_bytes().splitlines())

    proxy.start().kill()
    proxy.start().stop()
    proof = json.loads(prove(proxy, key, "--json", log, old, status=3).stdout)
    assert (proof["signed_lines"], proof["crashes"]) == (proof["lines"], 1)

"""Keys that ssh-keygen makes, and the agent protocol, written apart from the proxy's code."""

import base64
import struct

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, utils

from ..process import run

HOST_BOUND = "publickey-hostbound-v00@openssh.com"
HASHES = {"256": hashes.SHA256(), "384": hashes.SHA384(), "521": hashes.SHA512(),
          "512": hashes.SHA512(), "rsa": hashes.SHA1()}


def strings(*items):
    items = [item.encode() if isinstance(item, str) else item for item in items]
    return b"".join(struct.pack(">I", len(item)) + item for item in items)


def unstring(data):
    items = []
    while data:
        end = 4 + struct.unpack(">I", data[:4])[0]
        items.append(data[4:end])
        data = data[end:]
    return items


class Key:
    def __init__(self, path, kind="ed25519", *options, passphrase=""):
        run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path, *options], env=None)
        self.path, self.text = path, path.read_text()
        self.public_path = path.with_name(path.name + ".pub")
        self.public = " ".join(self.public_path.read_text().split()[:2])
        self.blob = base64.b64decode(self.public.split()[1])
        self.algorithm = self.public.split()[0].replace("ssh-rsa", "rsa-sha2-512")

    @staticmethod
    def _scheme(algorithm):
        if algorithm == "ssh-ed25519":
            return []
        digest = HASHES[algorithm[-3:]]
        return [ec.ECDSA(digest)] if "ecdsa" in algorithm else [padding.PKCS1v15(), digest]

    def sign(self, data, algorithm=None):
        algorithm = algorithm or self.algorithm
        key = serialization.load_ssh_private_key(self.text.encode(), None)
        signature = key.sign(data, *self._scheme(algorithm))
        if "ecdsa" in algorithm:
            signature = strings(*(number.to_bytes(number.bit_length() // 8 + 1, "big")
                                  for number in utils.decode_dss_signature(signature)))
        return strings(algorithm, signature)

    def verify(self, data, answer):
        """Raises unless ANSWER is an agent's, with this key's signature of DATA."""
        [message] = unstring(answer)
        assert message[0] == 14
        algorithm, signature = unstring(unstring(message[1:])[0])
        if b"ecdsa" in algorithm:
            signature = utils.encode_dss_signature(
                *(int.from_bytes(number, "big") for number in unstring(signature)))
        key = serialization.load_ssh_public_key(self.public.encode())
        key.verify(signature, data, *self._scheme(algorithm.decode()))


def bind(host, session_id, signature=None, forwarding=False):
    return strings(b"\x1b" + strings("session-bind@openssh.com", host.blob, session_id,
                                     signature or host.sign(session_id)) + bytes([forwarding]))


def packet(kind, *items):
    """As a server sends it before encryption starts."""
    return strings(bytes([4, kind]) + strings(*items) + bytes(4))


def login(key, session_id, user, host=None, algorithm=None, service="ssh-connection"):
    """The data that a client has signed. It names HOST, if that is given."""
    return (strings(session_id) + b"\x32"
            + strings(user, service, HOST_BOUND if host else "publickey") + b"\x01"
            + strings(algorithm or key.algorithm, key.blob, *([host.blob] if host else [])))


def sign_request(key, data):
    return strings(b"\x0d" + strings(key.blob, data) + bytes(4))

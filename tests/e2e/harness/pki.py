"""A certificate authority for the origins. It has nothing to do with the proxy's own CA."""

import datetime
import ipaddress
import uuid

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM
# From 3.13, Python refuses a CA that does not state its key's usage.
SIGNING = x509.KeyUsage(
    digital_signature=False, content_commitment=False, key_encipherment=False,
    data_encipherment=False, key_agreement=False, key_cert_sign=True, crl_sign=True,
    encipher_only=False, decipher_only=False)
AS_CA = [(x509.BasicConstraints(True, None), True), (SIGNING, True)]


def _name(text):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    """`path` is the CA's certificate. With a PARENT it is an intermediate."""

    def __init__(self, directory, *, parent=None, name=None, days=(-1, 30)):
        self._directory = directory
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._subject = _name(name or f"Test CA {uuid.uuid4().hex}")
        self.path = directory / f"ca-{uuid.uuid4().hex}.pem"
        self.path.write_bytes((parent or self)._sign(self._subject, self._key, days, AS_CA))

    def issue(self, *hosts, days=(-1, 7), common_name="test origin"):
        """Returns a file with a key and a certificate for HOSTS, valid for DAYS around today."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [_alternative_name(host) for host in hosts]
        extensions = [(x509.SubjectAlternativeName(names), False)] if names else []
        path = self._directory / f"{uuid.uuid4().hex}.pem"
        path.write_bytes(self._sign(_name(common_name), key, days, extensions) + key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        return path

    def _sign(self, subject, key, days, extensions):
        now = datetime.datetime.now(datetime.timezone.utc)
        start, end = (now + datetime.timedelta(days=offset) for offset in days)
        builder = x509.CertificateBuilder(self._subject, subject, key.public_key(),
                                          x509.random_serial_number(), start, end)
        identifiers = [x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
                       x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())]
        for extension, critical in [*extensions, *((each, False) for each in identifiers)]:
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)

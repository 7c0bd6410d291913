"""A server behind TLS, reached directly and through a proxy."""

import datetime
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import plugbay
from playbook import plays
from wire import Wire


@pytest.fixture(scope="module")
def database():
    """The engines differ in nothing here."""


@pytest.fixture
def secured(server, tmp_path, monkeypatch):
    """Its port. Its certificate is in cert.pem."""
    key, today = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, today - day, today + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (tmp_path / "cert.pem").write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem) + private
    )
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "cert.pem")
    for variable in "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY":
        monkeypatch.delenv(variable, raising=False)
    with Wire(port_of(server.url), tls=context) as wire:
        yield port_of(wire.url)


def port_of(url):
    return int(url.rpartition(":")[2])


class Proxy(Wire):
    async def _connect(self, reader, writer):
        self.asked = await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await super()._connect(reader, writer)


def test_only_a_trusted_certificate_gets_the_token(me, host, secured, tmp_path, monkeypatch):
    me.sign_in(host, f"https://localhost:{secured}")
    with pytest.raises(plugbay.PlugbayError, match="CERTIFICATE_VERIFY_FAILED"):
        plugbay.SignIn.read(host).admission()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    copy = "plugbay__call", {"tool": "work__copy", "documents": ["a"]}
    (talk := plugbay.CloudConversation(host)).send(plays(copy), files=[("a", bytes(3_000_000))])
    assert talk.documents[0].read_bytes() == bytes(3_000_000)
    assert plugbay.Conversation(host, model="gateway:playbook").send(plays("Hi")).text == "Hi"


def test_a_proxy_gets_a_tunnel_and_its_own_password(me, secured, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    with Proxy(secured) as proxy:
        monkeypatch.setenv("https_proxy", proxy.url.replace("//", "//a:b%40c@"))
        assert (
            plugbay.SignIn(f"https://localhost:{secured}", me.token).admission().account == me.name
        )
    assert proxy.asked.startswith(b"CONNECT localhost:%d " % secured)
    assert b"Basic YTpiQGM=" in proxy.asked and me.token.encode() not in proxy.asked

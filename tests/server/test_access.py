"""Tokens, TLS, and where a server may listen."""

import json

import grpc
import pytest
import trustme
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from barsmith import Client
from barsmith.client import ServerError
from barsmith.client.connection import Connection
from barsmith.core.errors import InputError
from barsmith_server import network as listening
from barsmith_server import running
from barsmith_server.settings import Settings
from barsmith_server.tokens import Authenticator, Tokens
from tests.serving import both_clients


def code_of(client, ask):
    try:
        client.decide_many([ask()])
    except ServerError as error:
        return error.code
    return StatusCode.OK


@both_clients
def test_tokens_apply_on_loopback_and_a_revoked_one_ends_its_stream(cli, server, home, ask, kind):
    with kind(server.address) as nobody:
        assert code_of(nobody, ask) == StatusCode.OK
        token = cli("tokens", "create", "vps").stdout.strip()
        assert token not in (home / "tokens.json").read_text()
        with kind(server.address, token=token) as ours, kind(server.address, token=token + "0") as wrong:
            assert code_of(nobody, ask) == code_of(wrong, ask) == StatusCode.UNAUTHENTICATED
            assert [code_of(ours, ask) for _ in range(3)] == [StatusCode.OK] * 3
            cli("tokens", "revoke", "vps")
            assert code_of(ours, ask) == code_of(nobody, ask) == StatusCode.UNAUTHENTICATED
        cli("tokens", "off")
        assert code_of(nobody, ask) == StatusCode.OK


def test_only_health_needs_no_token(cli, server, channel, client, bars_file, monkeypatch):
    token = json.loads(cli("tokens", "create", "vps", "--json").stdout)["token"]
    assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
    for path in (
        "/barsmith.v1.Decisions/ListModels",
        "/inference.GRPCInferenceService/ModelInfer",
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    ):
        with pytest.raises(grpc.RpcError, match="needs a valid token"):
            channel.unary_unary(path)(b"")
    assert client.models()  # the server's own
    words = ["predict", "rule@1", "--bars", bars_file, "--timezone", "NY+7", "--server", server.address]
    assert "needs a valid token" in cli(*words).stderr
    monkeypatch.setenv("BARSMITH_TOKEN", token)
    assert cli(*words).exit_code == 0


def test_the_token_commands_refuse_mistakes(cli):
    cli("tokens", "create", "vps")
    assert "already a token" in cli("tokens", "create", "vps").stderr
    assert "did you mean 'vps'" in cli("tokens", "revoke", "vp").stderr
    assert [one["name"] for one in json.loads(cli("tokens", "list", "--json").stdout)["tokens"]] == ["vps"]


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1}', '{"format": 1, "tokens": {"a": 1}}'])
def test_a_damaged_token_file_shuts_the_gate(tmp_path, content):
    (tmp_path / "tokens.json").write_text(content)
    assert not Authenticator(Tokens(tmp_path), always=False).admits([])


def test_beyond_loopback_needs_authentication(tmp_path, monkeypatch):
    monkeypatch.setattr(listening.socket, "socket", None)  # nothing may be bound, even if the check is broken
    with pytest.raises(InputError, match="would let anyone on the network call"):
        listening.checked_address(Settings(host="0.0.0.0"))
    assert not Authenticator(Tokens(tmp_path), always=True).admits([])  # nor does deleting the tokens open it


def test_a_token_leaves_this_machine_only_over_tls_unless_told():
    class Api:
        insecure_channel, secure_channel = staticmethod(lambda *_: "clear"), staticmethod(lambda *_: "tls")

    assert Connection("127.0.0.1:1", token="t").channel(Api) == "clear"
    assert Connection("gpu.example:1", token="t").channel(Api) == "tls"
    assert Connection("gpu.example:1", token="t", tls=False).channel(Api) == "clear"


@pytest.fixture
def pem(tmp_path):
    """Files of two authorities, ours and another, each with a certificate and key that it signed."""
    files = {}
    for name in ("ours", "other"):
        authority = trustme.CA()
        issued = authority.issue_cert("127.0.0.1")
        blobs = {
            "ca": authority.cert_pem,
            "certificate": issued.cert_chain_pems[0],
            "key": issued.private_key_pem,
        }
        files[name] = {kind: tmp_path / f"{name}-{kind}.pem" for kind in blobs}
        for kind, blob in blobs.items():
            blob.write_to_path(files[name][kind])
    return files["ours"], files["other"]


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(rule, ask, pem, mutual):
    ours, other = pem
    own = {"certificate": ours["certificate"], "key": ours["key"]}

    def admitted(timeout, **options):
        with Client(server.address, timeout=timeout, **options) as client:
            return code_of(client, ask) == StatusCode.OK

    with running(**own, client_ca=ours["ca"] if mutual else None) as server:
        assert admitted(20, **ours)
        assert admitted(0.4 if mutual else 20, ca=ours["ca"]) != mutual
        assert not admitted(0.4) and not admitted(0.4, ca=other["ca"], **own)
        assert not (mutual and admitted(0.4, **other | {"ca": ours["ca"]}))


def test_wrong_certificates_are_one_sentence(cli, pem):
    ours, other = pem
    serve = ["serve", "--port", 0, "--certificate", ours["certificate"]]
    assert "needs both" in cli(*serve).stderr
    assert "are not a PEM certificate and its" in cli(*serve, "--key", other["key"]).stderr
    assert "is not a PEM certificate" in cli(*serve, "--key", ours["key"], "--client-ca", ours["key"]).stderr


def test_tls_to_a_plain_server_names_the_handshake(server):
    with (
        server.client(tls=True, timeout=1) as client,
        pytest.raises(ServerError, match="TLS handshake failed"),
    ):
        client.models()

"""What the proof of a Tokios connector that stays up can show. molecule/connector runs the stand-in program."""

from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.errors import HostError
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.access import connector, services

KEY = {"client_key": "k"}


@pytest.fixture
def prove(tmp_path, monkeypatch):
    """Returns the warnings, and whether the host then counts the connector as proven."""
    monkeypatch.setattr(connector, "_await_steady", lambda _: None)
    monkeypatch.setattr(connector, "PAIRING", tmp_path / "pairing.json")
    home = connector.PUBLICATION.home._replace(record=tmp_path / "record.json")
    home.record.write_text('{"format": 1}')
    monkeypatch.setattr(connector.PUBLICATION, "home", home)

    def run(**request):
        reply = services.prove({"service": "connector", "secrets": {}, **request})
        return reply["warnings"], connector.PUBLICATION.status()["proven"]

    return run


@pytest.mark.parametrize(
    ("asked", "cause", "is_over"),
    [
        ({"deployments": ["smol"]}, "set sparkfleet_tokios.client_key", True),
        ({"deployments": [], "secrets": KEY}, "no chat model", True),
        ({"deployments": [], "secrets": KEY, "postponed": True}, "no model is serving", False),
    ],
)
def test_a_connector_through_which_nothing_was_asked_is_not_verified(prove, asked, cause, is_over):
    (warning,), is_proven = prove(url="http://127.0.0.1:1/v1", **asked)
    assert ("running, not verified" in warning, cause in warning, is_proven) == (True, True, is_over)


def test_an_answer_through_the_public_url_verifies_it_and_a_tunnel_needs_none(prove, fake):
    assert prove(url=fake(key="k"), deployments=["smol"], secrets=KEY) == prove() == ([], True)


def test_a_refusal_is_known_by_its_status_and_not_by_its_words(prove, serve):
    asked = []

    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(404)
            self.end_headers()
            self.wfile.write(b"its upstream gave 503")

    with pytest.raises(HostError, match="Register that name"):
        prove(url=serve(HTTPServer(("127.0.0.1", 0), Refusing)), deployments=["smol"], secrets=KEY)
    assert len(asked) == 1

import signal
import sys

from lsp_client import Client


def test_without_the_extra_the_command_says_how_to_install_it(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert "pip install 'sqlmill[lsp]'" in shop.run("lsp", code=2).stderr


def test_a_signal_ends_the_server_and_removes_what_it_has_shown(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    client = Client(shop.root, capabilities={"window": {"showDocument": {"support": True}}})
    client.command("showCompiled", "models/orders.sql")
    assert [path.name for path in tmp_path.rglob("*.sql")] == ["orders.compiled.sql"]

    client.process.terminate()
    assert client.process.wait(60) == 128 + signal.SIGTERM
    assert list(tmp_path.iterdir()) == []
    client.process.stdin.close()

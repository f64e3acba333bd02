"""A small editor, which starts `sqlmill lsp` and talks to it over its standard streams. The tests use it too."""

import itertools
import json
import queue
import subprocess
import sys
import threading
from pathlib import Path

PATIENCE = 120  # seconds
CAPABILITIES = {"workspace": {"workspaceEdit": {"documentChanges": True, "resourceOperations": ["create", "rename"]}}}


class RefusedError(Exception):
    pass


class Client:
    """Files are named by their paths from the project's folder."""

    def __init__(self, root: Path, arguments=(), env=None, capabilities=CAPABILITIES, stderr=None):
        self.root, self.texts, self.versions = root, {}, {}
        self.diagnostics, self.messages = {}, []  # the latest by URI, and what the user was told
        self._numbers, self._received, self._diagnosed = itertools.count(1), queue.SimpleQueue(), {}
        command = [sys.executable, "-m", "sqlmill", "lsp", *arguments]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, cwd=root, env=env, stdin=pipe, stdout=pipe, stderr=stderr)
        threading.Thread(target=self._read, daemon=True).start()
        self.request("initialize", rootUri=root.as_uri(), capabilities=capabilities)
        self.notify("initialized")

    def _read(self):
        with self.process.stdout as stream:
            while header := stream.readline():
                while stream.readline().strip():
                    pass
                self._received.put(json.loads(stream.read(int(header.removeprefix(b"Content-Length:")))))
        self._received.put(None)

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def until(self, is_wanted):
        """Take in messages up to the first that is wanted, and return it."""
        while message := self._received.get(timeout=PATIENCE):
            if message.get("method") == "textDocument/publishDiagnostics":
                sent = message["params"]
                self.diagnostics[sent["uri"]], self._diagnosed[sent["uri"]] = sent["diagnostics"], sent.get("version")
            elif message.get("method") == "window/showMessage":
                self.messages.append(message["params"]["message"])
            if is_wanted(message):
                return message
        raise EOFError("The server has ended.")

    def notify(self, method, **params):
        self._send(method=method, params=params)

    def request(self, method, **params):
        self._send(id=(number := next(self._numbers)), method=method, **({"params": params} if params else {}))
        answer = self.until(lambda message: message.get("id") == number and "method" not in message)
        if "error" in answer:
            raise RefusedError(answer["error"]["message"])
        return answer["result"]

    def uri(self, path):
        return (self.root / path).as_uri()

    def write(self, path, text):
        """Give a file this text in the editor, which opens it if need be."""
        self.versions[path] = self.versions.get(path, 0) + 1
        document = {"uri": self.uri(path), "version": self.versions[path]}
        if path in self.texts:
            self.notify("textDocument/didChange", textDocument=document, contentChanges=[{"text": text}])
        else:
            self.notify("textDocument/didOpen", textDocument={**document, "languageId": "sql", "text": text})
        self.texts[path] = text

    def close(self, path):
        del self.texts[path]
        self.notify("textDocument/didClose", textDocument={"uri": self.uri(path)})

    def next_diagnostics(self, path):
        """Those that are sent for the file's present text."""
        while self._diagnosed.get(self.uri(path)) != self.versions[path]:
            self.until(bool)
        return self.diagnostics[self.uri(path)]

    def position(self, path, offset):
        *above, line = self.texts[path][:offset].split("\n")
        return {"line": len(above), "character": len(line.encode("utf-16-le")) // 2}

    def ask(self, what, path, offset, **params):
        place = {"textDocument": {"uri": self.uri(path)}, "position": self.position(path, offset)}
        return self.request(f"textDocument/{what}", **place, **params)

    def command(self, name, path, *arguments):
        return self.request(
            "workspace/executeCommand", command=f"sqlmill.{name}", arguments=[self.uri(path), *arguments]
        )

    def end(self):
        try:
            self.request("shutdown")
            self._send(method="exit")
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.process.stdin.close()

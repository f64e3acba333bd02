// Starts `sqlmill lsp`, which does all the work.
const fs = require("node:fs");
const path = require("node:path");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

function program(settings, folder) {
  const inVenv = process.platform === "win32" ? ".venv/Scripts/sqlmill.exe" : ".venv/bin/sqlmill";
  const own = folder && path.join(folder, inVenv);
  return settings.get("path") || (own && fs.existsSync(own) ? own : "sqlmill");
}

async function stop() {
  if (client?.needsStop()) await client.stop();
}

async function start() {
  await stop();
  const settings = vscode.workspace.getConfiguration("sqlmill");
  const cwd = vscode.workspace.workspaceFolders?.[0].uri.fsPath;
  const server = { command: program(settings, cwd), args: ["lsp", ...settings.get("arguments")], options: { cwd } };
  // By the file's name, since other extensions give these files languages of their own.
  const documentSelector = [{ scheme: "file", pattern: "**/*.{sql,yml,yaml,md,jinja,jinja2,j2}" }];
  client = new LanguageClient("sqlmill", server, { documentSelector, outputChannel: client?.outputChannel });
  await client.start();
}

async function send(name) {
  const editor = vscode.window.activeTextEditor;
  if (!editor) return;
  const { asUri, asPosition } = client.code2ProtocolConverter;
  const position = name === "previewCte" ? [asPosition(editor.selection.active)] : [];
  const request = { command: `sqlmill.${name}`, arguments: [asUri(editor.document.uri), ...position] };
  await client.sendRequest("workspace/executeCommand", request).catch((error) => {
    vscode.window.showErrorMessage(error.message);
  });
}

exports.activate = (context) => {
  for (const name of ["showCompiled", "preview", "previewCte", "readDatabase"]) {
    context.subscriptions.push(vscode.commands.registerCommand(`sqlmill.editor.${name}`, () => send(name)));
  }
  context.subscriptions.push(
    vscode.commands.registerCommand("sqlmill.editor.restart", start),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("sqlmill") && start()),
  );
  return start();
};

exports.deactivate = stop;

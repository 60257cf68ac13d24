const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = workspace.getConfiguration("rewrite").get("path");
  client = new LanguageClient("rewrite", { command, args: ["lsp"] }, {
    documentSelector: [{ language: "rw", scheme: "file" }, { language: "rw", scheme: "untitled" }],
    synchronize: { fileEvents: workspace.createFileSystemWatcher("**/*.rw") },
  });
  return client.start();
};

exports.deactivate = () => client?.stop();

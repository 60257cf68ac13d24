// The life of a session: its state, its open documents, and which function answers which method.
#include "author/lsp/server.h"

#include <fmt/format.h>

#include "adapters/adapter.h"
#include "adapters/formats.h"
#include "adapters/json/text.h"
#include "author/lsp/answers.h"
#include "author/lsp/diagnostics.h"
#include "author/lsp/standard_files.h"
#include "dsl/format.h"
#include "engine/io/input_file.h"

namespace rw::lsp {
namespace {

enum class Fault : int {
  Parse = -32700,
  InvalidRequest = -32600,
  MethodNotFound = -32601,
  InvalidParams = -32602,
  NotInitialized = -32002,
  RequestFailed = -32803,
};

struct Refusal : std::runtime_error {
  Refusal(Fault fault, const std::string& message) : std::runtime_error(message), fault(fault) {}
  Fault fault;
};

constexpr std::string_view kCapabilities = R"({
  "positionEncoding": "utf-16",
  "textDocumentSync": {"openClose": true, "change": 1, "save": true},
  "completionProvider": {"triggerCharacters": [".", "=", "/", "\""]},
  "hoverProvider": true,
  "definitionProvider": true,
  "documentFormattingProvider": true
})";

struct OpenDocument {
  std::unique_ptr<const Document> document;
  Json version;
  Json diagnostics;  // as they were last sent
};

class Server {
 public:
  explicit Server(std::FILE* out) : out_(out) {}

  void take(const std::string& body) {
    Json id;
    bool is_notification = false;
    try {
      const Json message = parse_message(body);
      const bool has_id = message.contains("id");
      if (!message.contains("method") && (message.contains("result") || message.contains("error"))) return;
      if (has_id && (message["id"].is_number() || message["id"].is_string())) id = message["id"];
      if (!message.contains("method") || !message["method"].is_string() || (has_id && id.is_null())) {
        throw Refusal(Fault::InvalidRequest, "a message is an object with a `method`, and a request has an `id`");
      }
      is_notification = !has_id;
      const auto& method = message["method"].get_ref<const std::string&>();
      const Json params = message.value("params", Json::object());
      if (is_notification) return notice(method, params);
      write_message(out_, {{"id", id}, {"result", answer(method, params)}});
    } catch (const Refusal& refusal) {
      refuse(id, is_notification, refusal.fault, refusal.what());
    } catch (const Json::exception& error) {
      refuse(id, is_notification, Fault::InvalidParams, json_cause(error));
    } catch (const std::exception& error) {
      refuse(id, is_notification, Fault::RequestFailed, error.what());
    }
  }

  bool is_shut_down = false;
  bool has_exited = false;

 private:
  static Json parse_message(const std::string& body) try {
    return parse_json<Json>(body);
  } catch (const FormatError& error) {
    throw Refusal(Fault::Parse, body.empty() ? "the header states no usable Content-Length" : error.what());
  }

  void refuse(const Json& id, bool is_notification, Fault fault, const std::string& message) {
    if (is_notification) return log(message);
    write_message(out_, {{"id", id}, {"error", {{"code", static_cast<int>(fault)}, {"message", message}}}});
  }

  void log(std::string_view message) { notify("window/logMessage", {{"type", 4}, {"message", message}}); }

  void notify(std::string_view method, Json params) {
    write_message(out_, {{"method", method}, {"params", std::move(params)}});
  }

  Json answer(const std::string& method, const Json& params) {
    if (is_shut_down) throw Refusal(Fault::InvalidRequest, "the server is shut down");
    if (method == "initialize") return initialize(params);
    if (!is_initialized_) throw Refusal(Fault::NotInitialized, "`initialize` comes first");
    if (method == "shutdown") {
      is_shut_down = true;
      return nullptr;
    }
    if (method == "textDocument/completion") {
      const bool is_unbidden = params.value("context", Json()).contains("triggerCharacter");
      return at_cursor(params,
                       [&](const Cursor& cursor, LoadedFile& file) { return completion(cursor, file, is_unbidden); });
    }
    if (method == "textDocument/definition") return at_cursor(params, definition);
    if (method == "textDocument/hover") {
      return at_cursor(params, [&](const Cursor& cursor, LoadedFile& file) { return hover(cursor, file, markdown_); });
    }
    if (method == "textDocument/formatting") return format(*opened(params).document);
    throw Refusal(Fault::MethodNotFound, fmt::format("unknown method `{}`", method));
  }

  void notice(const std::string& method, const Json& params) {
    has_exited = method == "exit";
    if (!is_initialized_ || is_shut_down) return;
    if (method == "textDocument/didOpen") {
      store(params, params.at("textDocument").at("text"));
    } else if (method == "textDocument/didChange") {
      store(params, changed(opened(params).document->source.text, params.at("contentChanges")));
    } else if (method == "textDocument/didClose") {
      open_.erase(uri_in(params));
      notify("textDocument/publishDiagnostics", {{"uri", uri_in(params)}, {"diagnostics", Json::array()}});
    } else if (method != "textDocument/didSave" && method != "workspace/didChangeWatchedFiles") {
      return;
    }
    publish_diagnostics();
  }

  Json initialize(const Json& params) {
    if (std::exchange(is_initialized_, true)) throw Refusal(Fault::InvalidRequest, "the server is initialized already");
    const Json::json_pointer formats("/capabilities/textDocument/hover/contentFormat/0");
    markdown_ = params.contains(formats) && params.at(formats) == "markdown";
    return {{"capabilities", parse_json<Json>(kCapabilities)}, {"serverInfo", {{"name", "rewrite"}}}};
  }

  // Documents

  static std::string uri_in(const Json& params) { return params.at("textDocument").at("uri"); }

  const OpenDocument& opened(const Json& params) const {
    const auto found = open_.find(uri_in(params));
    if (found == open_.end()) throw Refusal(Fault::InvalidParams, uri_in(params) + " is not open");
    return found->second;
  }

  void store(const Json& params, std::string text) {
    const std::string uri = uri_in(params);
    open_.insert_or_assign(uri, OpenDocument{std::make_unique<Document>(path_of(uri), std::move(text)),
                                             params.at("textDocument").value("version", Json())});
  }

  // Whole texts are asked for, but a client that sends a range anyway must not lose the rest.
  static std::string changed(std::string text, const Json& changes) {
    for (const Json& change : changes) {
      const Json range = change.value("range", Json());
      const size_t begin = range.is_null() ? 0 : offset_of(text, range.at("start"));
      const size_t end = range.is_null() ? text.size() : offset_of(text, range.at("end"));
      text.replace(begin, std::max(begin, end) - begin, change.at("text").get<std::string>());
    }
    return text;
  }

  FileTexts texts() const {
    FileTexts texts;
    for (const auto& [uri, open] : open_) texts[real_path(open.document->source.name)] = open.document->source.text;
    return texts;
  }

  // Any document may import the one that changed, so all are compiled. Only what is new is sent.
  void publish_diagnostics() {
    FileTexts all = texts();
    std::map<std::filesystem::path, std::vector<Diagnostic>> by_file;
    for (const auto& [uri, open] : open_) {
      const Source& source = open.document->source;
      if (original_of(source.name) != nullptr) continue;
      all[real_path(source.name)] = source.text;  // two documents may be one file
      for (Diagnostic& found : diagnose(*open.document, all)) by_file[real_path(found.location.file)].push_back(found);
    }
    for (auto& [uri, open] : open_) {
      Json list = Json::array();
      for (const Diagnostic& diagnostic : by_file[real_path(open.document->source.name)]) {
        Json item = {{"range", range_of(open.document->source.text, diagnostic.location)},
                     {"severity", static_cast<int>(diagnostic.severity)},
                     {"source", "rewrite"},
                     {"message", diagnostic.message}};
        if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(std::move(item));
      }
      if (list == open.diagnostics) continue;
      Json params = {{"uri", uri}, {"diagnostics", open.diagnostics = std::move(list)}};
      if (open.version.is_number_integer()) params["version"] = open.version;
      notify("textDocument/publishDiagnostics", std::move(params));
    }
  }

  // Requests

  static bool has_ops(std::string_view dialect) { return standard_file(dialect, "std/ops") != nullptr; }

  // Outside a section: that of the first one, or else of an open document that imports this one.
  std::string dialect_at(const Cursor& cursor, const FileTexts& all) const {
    if (has_ops(cursor.statement.dialect)) return std::string(cursor.statement.dialect);
    for (const Statement& statement : cursor.document.statements) {
      if (has_ops(statement.dialect)) return std::string(statement.dialect);
    }
    for (const auto& [uri, other] : open_) {
      for (const std::string_view dialect : standard_library().dialects) {
        if (std::ranges::count(other.document->statements, dialect, &Statement::dialect) > 0 &&
            import_that_reads(*other.document, cursor.document.source.name, std::string(dialect), all)) {
          return std::string(dialect);
        }
      }
    }
    return std::string(standard_library().dialects[0]);
  }

  Json at_cursor(const Json& params, const std::function<Json(const Cursor&, LoadedFile&)>& respond) const {
    const Document& document = *opened(params).document;
    const Cursor cursor(document, offset_of(document.source.text, params.at("position")));
    const FileTexts all = texts();
    const std::string dialect = dialect_at(cursor, all);
    const StandardLibrary::File* original = original_of(document.source.name);
    if (original == nullptr) return respond(cursor, *load_what_is_sound(document, dialect, all));
    LoadedFile standard(fmt::format("std/{}", original->name), dialect, {});
    return respond(cursor, standard);
  }

  // A text that does not parse has its diagnostic, and formatting on save should not complain again.
  Json format(const Document& document) try {
    const std::string& old = document.source.text;
    const std::string text = formatted(document.source);
    if (text == old) return Json::array();
    return Json::array({Json{{"range", range_of(old, 0, old.size())}, {"newText", text}}});
  } catch (const Error& error) {
    log(error.what());
    return nullptr;
  }

  std::FILE* out_;
  bool is_initialized_ = false;
  bool markdown_ = false;
  std::map<std::string, OpenDocument> open_;  // by URI
};

}  // namespace

bool serve(std::FILE* in, std::FILE* out) {
  Server server(out);
  while (!server.has_exited) {
    const std::optional<std::string> body = read_message(in);
    if (!body) break;
    server.take(*body);
  }
  return server.is_shut_down;
}

}  // namespace rw::lsp

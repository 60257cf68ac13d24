#include "author/lsp/answers.h"

#include <fmt/format.h>

#include "author/lsp/signatures.h"
#include "author/lsp/standard_files.h"
#include "engine/io/input_file.h"

namespace rw::lsp {
namespace {

using Kind = Symbol::Kind;

std::string documentation_of(const Symbol& symbol) {
  const bool has_own = symbol.declaration.syntax != nullptr && symbol.kind != Kind::Label;
  return has_own ? documentation(*symbol.declaration.syntax) : "";
}

std::string full_signature(const Symbol& symbol) {
  constexpr size_t kLongestShown = 800;
  if (symbol.op != nullptr) return signature(*symbol.op, *symbol.declaration.syntax);
  const Syntax* statement = symbol.kind == Kind::Label ? nullptr : symbol.declaration.syntax;
  return statement != nullptr && statement->text().size() <= kLongestShown ? std::string(statement->text())
                                                                           : symbol.detail;
}

// A comment may have `code`, but no links, images or HTML.
std::string as_markdown(std::string_view comment) {
  std::string text;
  while (!comment.empty()) {
    const size_t close = comment[0] == '`' ? comment.find_first_of("`\n", 1) : std::string_view::npos;
    const bool is_code = close != std::string_view::npos && close > 1 && comment[close] == '`' && !text.ends_with('`');
    if (!is_code && std::string_view("\\`<[").find(comment[0]) != std::string_view::npos) text += '\\';
    const size_t taken = is_code ? close + 1 : 1;
    text += comment.substr(0, taken);
    comment.remove_prefix(taken);
  }
  return text;
}

}  // namespace

Json completion(const Cursor& cursor, LoadedFile& file, bool is_unbidden) {
  const bool is_wanted =
      !is_unbidden || cursor.in_string || cursor.text(cursor.at - 1) == "." || cursor.is_label(cursor.at - 2);
  const std::vector<Symbol> symbols = is_wanted ? candidates(cursor, file) : std::vector<Symbol>();
  uint32_t begin = cursor.offset;
  if (cursor.on_word || cursor.in_string) begin = cursor.document.span(cursor.at).begin + (cursor.in_string ? 1 : 0);
  const Json typed = range_of(cursor.document.source.text, begin, cursor.offset);
  Json items = Json::array();
  for (const Symbol& symbol : symbols) {
    const bool needs_equals = symbol.kind == Kind::Label && cursor.text(cursor.at + (cursor.on_word ? 1 : 0)) != "=";
    Json item = {{"label", symbol.name},
                 {"kind", static_cast<int>(symbol.kind)},
                 {"sortText", fmt::format("{:06}", items.size())},
                 {"textEdit", {{"range", typed}, {"newText", symbol.name + (needs_equals ? "=" : "")}}}};
    if (!symbol.detail.empty()) item["detail"] = symbol.detail;
    if (const std::string text = documentation_of(symbol); !text.empty()) item["documentation"] = text;
    items.push_back(std::move(item));
  }
  // After a `/`, a path goes on in another folder.
  return {{"isIncomplete", cursor.in_string}, {"items", std::move(items)}};
}

Json hover(const Cursor& cursor, LoadedFile& file, bool in_markdown) {
  const std::optional<Symbol> symbol = symbol_at(cursor, file);
  std::string text = symbol ? full_signature(*symbol) : "";
  if (text.empty()) return nullptr;
  if (in_markdown) text = fmt::format("```rw\n{}\n```", text);
  if (const std::string comment = documentation_of(*symbol); !comment.empty()) {
    text += "\n\n" + (in_markdown ? as_markdown(comment) : comment);
  }
  const Span word = cursor.document.span(cursor.at);
  return {{"contents", {{"kind", in_markdown ? "markdown" : "plaintext"}, {"value", text}}},
          {"range", range_of(word.source->text, word.begin, word.end)}};
}

Json definition(const Cursor& cursor, LoadedFile& file) {
  const std::optional<Symbol> symbol = symbol_at(cursor, file);
  if (!symbol || symbol->place.source == nullptr) return nullptr;
  const auto [source, begin, end] = symbol->place;
  const Module* module = symbol->declaration.module;
  if (module == nullptr || !module->standard) {
    return {{"uri", uri_of(real_path(source->name))}, {"range", range_of(source->text, begin, end)}};
  }
  const StandardLibrary::File* whole = standard_file(module->dialect, source->name);
  if (whole == nullptr) return nullptr;
  const size_t start = whole->text.find(source->text);  // of a registry, only single statements are loaded
  return {{"uri", uri_of(copy_of(*whole))}, {"range", range_of(whole->text, start + begin, start + end)}};
}

}  // namespace rw::lsp

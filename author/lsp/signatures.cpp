#include "author/lsp/signatures.h"

#include <absl/strings/ascii.h>
#include <fmt/ranges.h>

#include "dsl/tokens.h"
#include "engine/compile/op_compiler.h"

namespace rw::lsp {
namespace {

using Kind = Syntax::Kind;

std::string on_one_line(std::string_view text) {
  std::string line;
  uint32_t end = 0;
  for (const Token& token : tokenize(text).code) {
    const bool is_tight = line.empty() || line.ends_with('(') || line.ends_with('[') || token.closes();
    if (token.begin > end && !is_tight) line += ' ';
    line += token.text;
    end = token.end();
  }
  return line;
}

std::string up_to(const Syntax& statement, const Syntax& last) {
  return on_one_line(statement.text().substr(0, last.span.end - statement.span.begin));
}

std::string clause(std::string_view word, const std::optional<Code>& code) {
  return code && code->span.source != nullptr ? fmt::format(" {} {}", word, on_one_line(code->span.text())) : "";
}

}  // namespace

const OpDefinition* definition_of(const Op& op) try { return &op.definition(); } catch (const Error&) {
  return nullptr;
}

std::string heading(const Syntax& statement) { return up_to(statement, statement[1]); }

std::string signature(const AttributeDefinition& attribute) {
  const AttributeType& type = attribute.type;
  const std::string_view element =
      type.enumeration != nullptr ? type.enumeration->name : kAttributeTypeNames.at(static_cast<size_t>(type.element));
  return fmt::format("{}: {}{}{}{}", attribute.name, type.is_list ? fmt::format("[{}]", element) : std::string(element),
                     clause("=", attribute.default_value), clause(":=", attribute.derived),
                     clause("when", attribute.when));
}

std::string signature(const Op& op, const Syntax& statement) {
  constexpr size_t kWidth = 80;
  const OpDefinition* definition = definition_of(op);
  if (definition == nullptr) return heading(statement);
  std::vector<std::string> parameters;
  for (const Syntax* parameter : statement[1].children) {
    const std::string_view name = parameter->find(Kind::Name)->text();
    if (std::ranges::count(definition->operands, name, &OperandDefinition::name) > 0) {
      parameters.push_back(on_one_line(parameter->text()));
    }
  }
  for (const AttributeDefinition& attribute : definition->attributes) parameters.push_back(signature(attribute));
  if (definition->takes_other_attributes) parameters.emplace_back("**others");

  const std::string start = up_to(statement, statement[0]);
  std::string text = fmt::format("{}({})", start, fmt::join(parameters, ", "));
  if (text.size() > kWidth) text = fmt::format("{}(\n  {})", start, fmt::join(parameters, ",\n  "));
  if (!op.tags().empty()) text += fmt::format(" [{}]", fmt::join(op.tags(), ", "));
  if (const Syntax* type = statement.find(Kind::Arrow)) text += "\n  " + on_one_line(type->text());
  return text;
}

std::string documentation(const Syntax& statement) {
  std::string_view above = std::string_view(statement.span.source->text).substr(0, statement.span.begin);
  std::vector<std::string> lines;
  for (bool is_own_line = true; !above.empty(); is_own_line = false) {
    const size_t start = above.find_last_of("\r\n") + 1;
    std::string line(above.substr(start));
    absl::StripAsciiWhitespace(&line);
    if (is_own_line ? !line.empty() : !line.starts_with("##")) break;
    if (!is_own_line) lines.push_back(line.substr(line.starts_with("## ") ? 3 : 2));
    above = above.substr(0, start);
    if (above.ends_with('\n')) above.remove_suffix(1);
    if (above.ends_with('\r')) above.remove_suffix(1);
  }
  return fmt::format("{}", fmt::join(lines.rbegin(), lines.rend(), "\n"));
}

}  // namespace rw::lsp

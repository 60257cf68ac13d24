#include "author/lsp/symbols.h"

#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include <set>

#include "adapters/formats.h"
#include "author/catalogue.h"
#include "author/lsp/signatures.h"
#include "engine/compile/expression_compiler.h"
#include "engine/compile/op_compiler.h"
#include "engine/eval/operators.h"
#include "engine/passes/passes.h"
#include "engine/text/notation.h"

namespace rw::lsp {
namespace {

using enum Symbol::Kind;
using Words = std::initializer_list<std::string_view>;

// Those that the compiler knows without a table.
constexpr auto kSpecialFunctions = std::to_array<rw::Function>({{"load", "file"}, {"approx", "number"}});

std::vector<std::string> parameters_of(const rw::Function& function) {
  return absl::StrSplit(std::string(function.parameters), ' ', absl::SkipEmpty());
}

const Syntax* parameter_named(const Syntax& statement, std::string_view name) {
  for (const Syntax* parameter : statement[1].children) {
    if (parameter->find(Syntax::Kind::Name)->text() == name) return parameter->find(Syntax::Kind::Name);
  }
  return nullptr;
}

class Collector {
 public:
  Collector(const Cursor& cursor, LoadedFile& file)
      : cursor_(cursor), at_(cursor.at), library_(file.library), module_(file.module), names_(file.names) {}

  // Only what fits the place.
  void add_fitting() {
    const std::string_view before = cursor_.text(at_ - 1);
    const bool follows_first_word = at_ == cursor_.statement.first + 1;
    if (follows_first_word && before == "import") return add_files();
    if (before == "=" && cursor_.is_label(at_ - 2) && add_choices(at_ - 2)) return;
    if (cursor_.in_string) return;
    if (before == ".") return add_after_dot();
    if (cursor_.may_start_statement()) {
      add_words(kStatementWords, Keyword);
      return add_words(Words{"where", "let", "and", "or"}, Keyword);
    }
    if (follows_first_word) {
      if (before == "dialect") add_words(standard_library().dialects, Dialect);
      for (const Pass& pass : before == "run" ? all_passes() : std::span<const Pass>()) add_function(pass.signature);
      return;
    }
    if (before == "**" && cursor_.is_parameter(at_)) return add_declared(Syntax::Kind::Attributes, Group);
    if (before == "(" || before == ",") add_labels(cursor_.bracket_around(at_));
    add_all_names();
  }

  void add_all_names() {
    add_variables();
    add_ops("");
    add_declared(Syntax::Kind::Param, Param);
    for (const Syntax::Kind kind : {Syntax::Kind::Def, Syntax::Kind::ExternDef, Syntax::Kind::Pattern}) {
      add_declared(kind, Function);
    }
    for (const std::span<const rw::Function> functions : all_functions()) {
      for (const rw::Function& function : functions) add_function(function);
    }
    for (const rw::Function& function : kSpecialFunctions) add_function(function);
    for (const std::string& name : library_.names_of(module_, {Syntax::Kind::Enum})) {
      add_members_of(*library_.find(module_, name), /*only_capitalised=*/true);
    }
    if (const std::string_view word = cursor_.text(cursor_.statement.first);
        word == "op" || word == "attributes" || word == "enum") {
      add_declared(Syntax::Kind::Enum, Enum);
      add_declared(Syntax::Kind::Attributes, Group);
      add_words(kAttributeTypeNames, Constant);
    }
    for (const DTypeInfo& dtype : std::span(kDTypes).subspan(1)) add({std::string(dtype.name), Constant});
    add_words(Words{"true", "false", "none", "unknown", "inf", "pi", "graph"}, Constant);
    add_words(standard_library().dialects, Dialect);
    add_words(kInnerWords, Keyword);
  }

  std::vector<Symbol> symbols;

 private:
  void add(Symbol symbol) {
    if (seen_.emplace(symbol.name, symbol.kind).second) symbols.push_back(std::move(symbol));
  }

  void add_words(const auto& words, Symbol::Kind kind) {
    for (const auto& word : words) add({std::string(word), kind});
  }

  void add_function(const rw::Function& function) {
    if (function.name.find('.') != std::string_view::npos) return;  // a member
    add({std::string(function.name), Function,
         fmt::format("{}({})", function.name, fmt::join(parameters_of(function), ", "))});
  }

  void add_declared(Syntax::Kind syntax, Symbol::Kind kind) {
    for (std::string& name : library_.names_of(module_, {syntax})) {
      const Declaration& found = *library_.find(module_, name);
      if (found.is(syntax)) add({std::move(name), kind, heading(*found.syntax), (*found.syntax)[0].span, found});
    }
  }

  void add_variables() {
    const ExpressionCompiler compiler(library_, module_);
    for (const int token : cursor_.variables()) {
      const std::string_view name = cursor_.text(token);
      const bool is_dialect = cursor_.text(token + 1) == "." && author::is_dialect(name);
      if (is_dialect || (compiler.is_global(name) && !cursor_.is_parameter(token))) continue;
      add({std::string(name), Variable, "", cursor_.document.span(token)});
    }
  }

  // Null unless it is declared, and soundly so.
  const rw::Op* op_named(const std::string& name) try {
    if (name.empty() || (!is_capitalised(name) && name.find('.') == std::string::npos)) return nullptr;
    const rw::Op* op = library_.try_op(module_, *names_.emplace_back(parse({"", name}, Grammar::Expression))->root);
    return op != nullptr && op->is_declared() && definition_of(*op) != nullptr ? op : nullptr;
  } catch (const Error&) {
    return nullptr;
  }

  // Those whose names start with the prefix, without it.
  void add_ops(const std::string& prefix) {
    if (!prefix.empty()) op_named(prefix + "X");  // which loads another dialect's
    const std::string own = library_.dialect() + ".";
    for (const rw::Op* op : library_.ops()) {
      std::string written = op_notation(library_.dialect(), op->name());
      if (prefix == own && written.find('.') == std::string::npos) written.insert(0, own);
      if (!op->is_declared() || !written.starts_with(prefix)) continue;
      const Declaration found = library_.declaration_of(*op);
      add({written.substr(prefix.size()), Op, heading(*found.syntax), (*found.syntax)[0].span, found, op});
    }
  }

  void add_after_dot() {
    const std::string base = cursor_.dotted_name(at_ - 2);
    const std::string_view last = cursor_.text(at_ - 2);
    if (!base.empty()) add_ops(base + ".");
    if (!symbols.empty() || author::is_dialect(base)) return;
    if (last == "attrs") return add_words(library_.attribute_names(), Member);
    if (base == "graph") return add_words(Words{"inputs", "outputs", "value", "name"}, Member);
    if (last == "op" || last.starts_with('$')) {
      add({"name", Member});
      return add_words(library_.tag_names(), Member);
    }
    for (const NamedMember& member : member_names()) add({std::string(member.name), Member});
  }

  void add_labels(int bracket) {
    std::set<std::string_view> given;
    for (int token = bracket + 1; bracket != Token::kNone && token < cursor_.statement.end; ++token) {
      if (token != at_ && cursor_.is_label(token) && cursor_.bracket_around(token) == bracket) {
        given.insert(cursor_.text(token));
      }
    }
    for (const std::string& callee : cursor_.callees(bracket)) {
      if (const rw::Op* op = op_named(callee)) {
        add_attributes(*op);
      } else {
        add_parameters(callee, bracket == cursor_.statement.first + 2 && cursor_.text(bracket - 2) == "run");
      }
    }
    std::erase_if(symbols, [&](const Symbol& symbol) { return given.contains(symbol.name); });
  }

  void add_attributes(const rw::Op& op) {
    const Declaration declared = library_.declaration_of(op);
    std::vector<Declaration> holders = {declared};
    for (const Syntax* parameter : (*declared.syntax)[1].children) {
      const Declaration* group = library_.find(*declared.module, parameter->back().text());
      if ((*parameter)[0].text() == "**" && group != nullptr && group->is(Syntax::Kind::Attributes)) {
        holders.push_back(*group);
      }
    }
    for (const AttributeDefinition& attribute : op.definition().attributes) {
      for (const Declaration& holder : holders) {
        const Syntax* name = parameter_named(*holder.syntax, attribute.name);
        if (name != nullptr) add({std::string(attribute.name), Label, signature(attribute), name->span, holder});
      }
    }
  }

  void add_parameters(const std::string& callee, bool is_pass) {
    const Declaration* declared = is_pass ? nullptr : library_.find(module_, callee);
    if (declared != nullptr && (declared->is(Syntax::Kind::Def) || declared->is(Syntax::Kind::ExternDef))) {
      for (const Syntax* parameter : (*declared->syntax)[1].children) {
        const Syntax& name = (*parameter)[0];
        if (name.is(Syntax::Kind::Name)) {
          add({std::string(name.text()), Label, std::string(parameter->text()), name.span, *declared});
        }
      }
      return;
    }
    const rw::Function* function = is_pass ? nullptr : function_named(callee);
    for (const Pass& pass : all_passes()) {
      if (is_pass && pass.signature.name == callee) function = &pass.signature;
    }
    for (const std::string& parameter : function == nullptr ? std::vector<std::string>() : parameters_of(*function)) {
      if (!parameter.starts_with('*')) add({parameter.substr(0, parameter.find('?')), Label, parameter});
    }
  }

  // Whether the attribute at a token has a list of values to choose from.
  bool add_choices(int label) {
    for (const std::string& callee : cursor_.callees(cursor_.bracket_around(label))) {
      const rw::Op* op = op_named(callee);
      const AttributeDefinition* attribute = op == nullptr ? nullptr : op->definition().find(cursor_.text(label));
      if (attribute == nullptr || attribute->type.enumeration == nullptr) continue;
      const rw::Enum& choices = *attribute->type.enumeration;
      const Declaration* declared = library_.find(*library_.declaration_of(*op).module, choices.name);
      if (declared != nullptr && declared->enumeration == &choices) add_members_of(*declared, false);
      for (const Attribute& member : choices.members) add({std::string(member.name), EnumMember});
    }
    return !symbols.empty();
  }

  void add_members_of(const Declaration& declared, bool only_capitalised) {
    if (!declared.is(Syntax::Kind::Enum)) return;
    for (const Syntax* member : (*declared.syntax)[1].children) {
      const Syntax& name = *member->find(Syntax::Kind::Name);
      if (only_capitalised && !is_capitalised(name.text())) continue;
      add({std::string(name.text()), EnumMember, heading(*declared.syntax), name.span, declared});
    }
  }

  void add_files() {
    if (!cursor_.in_string) return;
    const Span typed{&cursor_.document.source, cursor_.document.span(at_).begin + 1, cursor_.offset};
    const std::string folder(typed.text().substr(0, typed.text().rfind('/') + 1));
    for (const StandardLibrary::File& file : standard_library().files) {
      const std::string path = fmt::format("std/{}", file.name);
      // The op definitions are there without an import.
      const bool is_listed = file.dialect == library_.dialect() && file.name != "ops" && !file.name.starts_with("ops/");
      if (is_listed && path.starts_with(folder)) add({path, File});
    }
    if (folder.starts_with("std/")) return;
    const std::filesystem::path own = cursor_.document.source.name;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(own.parent_path() / folder, ignored)) {
      const std::string name = entry.path().filename();
      if (name.starts_with('.') || entry.path() == own) continue;
      if (entry.is_directory(ignored)) add({folder + name + "/", Folder});
      if (name.ends_with(".rw")) add({folder + name, File});
    }
  }

  const Cursor& cursor_;
  int at_;
  Library& library_;
  const Module& module_;
  std::vector<std::unique_ptr<SyntaxTree>>& names_;
  std::set<std::pair<std::string, Symbol::Kind>> seen_;
};

std::optional<Symbol> imported_file(const Cursor& cursor, const Module& module) {
  for (const auto& [statement, imported] : module.imported_by) {
    if ((*statement)[0].text() == cursor.text(cursor.at) && cursor.text(cursor.at - 1) == "import") {
      return Symbol{imported->tree->source.name, File, "", Span{&imported->tree->source}, {nullptr, imported}};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Symbol> candidates(const Cursor& cursor, LoadedFile& file) {
  if (cursor.is_mute) return {};
  Collector collector(cursor, file);
  collector.add_fitting();
  // What is being typed is no variable yet.
  std::erase_if(collector.symbols, [&](const Symbol& symbol) {
    return symbol.kind == Variable && cursor.on_word && symbol.place.begin == cursor.document.span(cursor.at).begin;
  });
  return std::move(collector.symbols);
}

std::optional<Symbol> symbol_at(Cursor cursor, LoadedFile& file) {
  if (cursor.is_mute || (!cursor.on_word && !cursor.in_string)) return std::nullopt;
  if (cursor.in_string && cursor.text(cursor.at - 1) != ".") return imported_file(cursor, file.module);
  if (cursor.at == cursor.statement.first + 1 && cursor.text(cursor.at - 1) == "rule") return std::nullopt;
  cursor.in_string = false;
  const std::string_view name = cursor.text(cursor.at);
  const std::string_view next = cursor.text(cursor.at + 1);
  const bool is_member = cursor.text(cursor.at - 1) == ".";
  Collector collector(cursor, file);
  collector.add_fitting();
  if (!is_member) collector.add_all_names();
  const bool is_label = cursor.is_label(cursor.at);
  const bool is_called = next == "(" && !name.starts_with('$');
  for (const Symbol& symbol : collector.symbols) {
    if (symbol.name != name || (symbol.kind == Label) != is_label || (symbol.kind == Variable && is_called)) continue;
    if (symbol.kind != Dialect) return symbol;
  }
  // The start of a dotted op name stands for all of it.
  while (cursor.text(cursor.at + 1) == "." && !cursor.text(cursor.at + 2).empty()) cursor.at += 2;
  Collector of_whole(cursor, file);
  if (next == ".") of_whole.add_fitting();
  const auto op = std::ranges::find(of_whole.symbols, cursor.text(cursor.at), &Symbol::name);
  return op != of_whole.symbols.end() && op->kind == Op ? std::optional(*op) : std::nullopt;
}

}  // namespace rw::lsp

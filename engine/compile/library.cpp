#include "engine/compile/library.h"

#include <fmt/format.h>

#include "dsl/limits.h"
#include "dsl/text.h"
#include "engine/compile/expression_compiler.h"
#include "engine/eval/evaluator.h"
#include "engine/io/input_file.h"
#include "engine/rules.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;

constexpr std::string_view kStandardPrefix = "std/";
constexpr std::string_view kExtension = ".rw";

// What every dialect has.
constexpr std::string_view kCoreOps = R"(
op Input(name: str = none, index: int = none) [input] -> like(unknown)
op Output(x, name: str = none, index: int = none) [output] -> []
op Inline(*xs, body: graph) [inline] -> body.outputs {
  require len(xs) == len(body.inputs), "it needs one argument for each input of the graph"
}
def inline(body, *args) = [*Inline(*args, body=body)]
)";

[[noreturn]] void fail(std::optional<Span> at, const std::string& message, std::string_view hint = {}) {
  if (at) throw Error(*at, message, hint);
  throw Error(message, hint);
}

// An import may reach a file by another path, such as `../lib/x.rw`.
const std::string* held_text(const std::filesystem::path& path, const FileTexts* texts) {
  if (texts == nullptr) return nullptr;
  const auto found = texts->find(texts->contains(path) ? path : real_path(path));
  return found == texts->end() ? nullptr : &found->second;
}

Source read_source(const std::filesystem::path& path, FileTexts* texts) {
  if (const std::string* text = held_text(path, texts)) return {path.string(), *text};
  const InputFile file(path);
  if (file.bytes().size() > limits::kRuleFileBytes) {
    throw Error(fmt::format("{} is too large for a rule file, which may have {} MiB", printable(path.string()),
                            limits::kRuleFileBytes >> 20));
  }
  if (texts != nullptr) (*texts)[path] = file.bytes();
  return {path.string(), std::string(file.bytes())};
}

std::string_view standard_name(std::string_view path) {
  path.remove_prefix(kStandardPrefix.size());
  return path.ends_with(kExtension) ? path.substr(0, path.size() - kExtension.size()) : path;
}

[[noreturn]] void no_standard_file(const StandardLibrary& standard, std::string_view dialect, std::string_view name,
                                   std::optional<Span> at) {
  std::vector<std::string> known;
  for (const StandardLibrary::File& file : standard.files) {
    if ((dialect.empty() || file.dialect == dialect) && !file.name.starts_with("ops/")) {
      known.push_back(fmt::format("std/{}", file.name));
    }
  }
  std::ranges::sort(known);
  known.erase(std::ranges::unique(known).begin(), known.end());
  const std::string path = fmt::format("std/{}", name);
  fail(at, fmt::format("there is no {}", printable(path)), suggestion_or_list(path, known, "standard rule files"));
}

void require_dialect(std::string_view name, const StandardLibrary& standard, std::optional<Span> at) {
  if (std::ranges::find(standard.dialects, name) != standard.dialects.end()) return;
  const std::vector<std::string> known(standard.dialects.begin(), standard.dialects.end());
  fail(at, fmt::format("unknown dialect `{}`", printable(name)), suggestion_or_list(name, known, "dialects"));
}

std::string_view dialect_named(const Syntax& statement, const StandardLibrary& standard) {
  require_dialect(statement[0].text(), standard, statement[0].span);
  return statement[0].text();
}

}  // namespace

Library::Library(std::string dialect, const StandardLibrary& standard, const CompileOptions& options)
    : dialect_(std::move(dialect)),
      standard_(standard),
      params_(options.params),
      texts_(options.texts),
      standard_grammar_(options.with_tests ? Grammar::File : Grammar::Untested) {
  for (const auto& [name, function] : options.functions) externals_[name] = {function};
  Module& core = add_module({"std/core", std::string(kCoreOps)}, Grammar::File, dialect_);
  core.standard = true;
  read_module(core);
  require_dialect(dialect_, standard_, std::nullopt);
  preludes_[dialect_] = &load_standard(dialect_, "ops", std::nullopt);
  for (const StandardLibrary::File& file : standard.files) {
    if (file.dialect == dialect_ && file.name == "ops/registry") registry_ = file.text;
  }
}

const Op* Library::load_from_registry(std::string_view op) {
  const size_t start = registry_.empty() ? std::string_view::npos : registry_.find(fmt::format("\nop {}(", op));
  if (start == std::string_view::npos) return nullptr;
  const std::string_view statement = registry_.substr(start, registry_.find("\nop ", start + 1) - start);
  Module& module = add_module({"std/ops/registry", std::string(statement)}, Grammar::File, dialect_);
  module.standard = true;
  read_module(module);
  return ops_by_name_.at(op)->op;
}

void Library::load_whole_registry() const {
  for (size_t at = 0; (at = registry_.find("\nop ", at)) != std::string_view::npos;) {
    at += std::string_view("\nop ").size();
    find_op(registry_.substr(at, registry_.find('(', at) - at));
  }
}

const Module& Library::load_file(std::string_view path) {
  const Module& module = load_path(path, nullptr, std::nullopt);
  if (!module.has_section) {
    throw Error(fmt::format("{} has no section for the dialect {}", printable(path), dialect_),
                fmt::format("start it with the line `dialect {}`", dialect_));
  }
  return module;
}

const Module* Library::load_if_standard(std::string_view name) {
  const bool exists =
      std::ranges::any_of(standard_.files, [&](const auto& f) { return f.dialect == dialect_ && f.name == name; });
  return exists ? &load_standard(dialect_, name, std::nullopt) : nullptr;
}

const Module& Library::load_text(Source source, Grammar grammar, std::span<const Module* const> imports) {
  Module& module = add_module(std::move(source), grammar, dialect_);
  module.imports.assign(imports.begin(), imports.end());
  if (grammar != Grammar::Query) read_module(module);
  return module;
}

const Module& Library::load_path(std::string_view path, const Module* importer, std::optional<Span> at) {
  if (path.starts_with(kStandardPrefix)) {
    return load_standard(importer == nullptr ? dialect_ : importer->dialect, standard_name(path), at);
  }
  std::filesystem::path file = importer == nullptr ? path : importer->folder / path;
  std::error_code ignored;
  const bool is_there = held_text(file, texts_) != nullptr || is_regular_file(file, ignored);
  if (importer != nullptr && !file.has_extension() && !is_there) file += kExtension;
  const Module*& loaded = loaded_[weakly_canonical(file, ignored).string()];
  if (loaded != nullptr && !is_other(file, ignored)) return *loaded;
  Source source;
  try {
    source = read_source(file, texts_);
  } catch (const Error& error) {
    fail(at, error.message());
  }
  Module& module = add_module(std::move(source), Grammar::File, dialect_);
  module.folder = file.parent_path();
  loaded = &module;
  read_module(module);
  return module;
}

const Module& Library::load_standard(std::string_view dialect, std::string_view name, std::optional<Span> at) {
  const auto file = std::ranges::find_if(standard_.files, [&](const auto& f) {
    return (f.dialect == dialect || f.dialect == StandardLibrary::kCommon) && f.name == name;
  });
  if (file == standard_.files.end()) no_standard_file(standard_, dialect, name, at);
  const Module*& loaded = loaded_[fmt::format("std:{}/{}", dialect, name)];
  if (loaded != nullptr) return *loaded;
  Module& module = add_module({fmt::format("std/{}", name), std::string(file->text)}, standard_grammar_, dialect);
  module.standard = true;
  loaded = &module;
  read_module(module);
  return module;
}

Module& Library::add_module(Source source, Grammar grammar, std::string_view dialect) {
  std::unique_ptr<SyntaxTree> tree = parse(std::move(source), grammar);
  Module& module = modules_.emplace_back();
  module.tree = std::move(tree);
  module.dialect = dialect;
  return module;
}

// What comes before the first `dialect` line holds for every dialect.
void Library::read_module(Module& module) {
  const Syntax* last_other = nullptr;
  bool in_effect = true;
  for (const Syntax* statement : module.tree->root->children) {
    if (statement->is(Kind::Dialect)) {
      in_effect = dialect_named(*statement, standard_) == module.dialect;
      module.has_section = module.has_section || in_effect;
      if (!in_effect) last_other = statement;
    } else if (in_effect) {
      module.statements.push_back(statement);
    }
  }
  if (last_other != nullptr && !module.has_section) {
    throw Error((*last_other)[0].span,
                fmt::format("these rules are for {}, and the file has no section for the model's dialect, {}",
                            (*last_other)[0].text(), module.dialect));
  }
  for (const Syntax* statement : module.statements) declare(module, *statement);
}

void Library::declare(Module& module, const Syntax& statement) {
  switch (statement.kind) {
    case Kind::Import: {
      if (depth_ == limits::kImportDepth) {
        throw Error(statement.span, fmt::format("imports may nest at most {} deep", limits::kImportDepth));
      }
      const Scoped depth(depth_, depth_ + 1);
      module.imports.push_back(module.imported_by[&statement] =
                                   &load_path(string_value(statement[0]), &module, statement[0].span));
      return;
    }
    case Kind::Repeat:
      for (const Syntax* inner : statement.children) {
        if (inner->is(Kind::Dialect)) throw Error(inner->span, "a `dialect` section cannot start inside `repeat`");
        declare(module, *inner);
      }
      return;
    case Kind::Op: return declare_op(module, statement);
    case Kind::Def:
    case Kind::ExternDef:
    case Kind::Pattern:
    case Kind::Param:
    case Kind::Enum:
    case Kind::Attributes: break;
    default: return;
  }
  const Syntax& name = statement[0];
  if (is_capitalised(name.text()) && !statement.is(Kind::Enum) && !statement.is(Kind::Attributes)) {
    throw Error(name.span, "a capitalised name is an op; start this one in lower case");
  }
  if (constant_named(name.text())) {
    throw Error(name.span, fmt::format("`{}` is built in; choose another name", name.text()));
  }
  const auto [entry, is_new] =
      module.declarations.try_emplace(name.text(), &declarations_.emplace_back(Declaration{&statement, &module}));
  if (!is_new) {
    throw Error(name.span, fmt::format("`{}` is defined twice", name.text()),
                "the first is at " + entry->second->syntax->span.location().str());
  }
}

void Library::declare_op(const Module& module, const Syntax& statement) {
  std::vector<std::string_view> tags;
  const Op* aliased = nullptr;
  if (const Syntax* options = statement.find(Kind::Options)) {
    for (const Syntax* option : options->children) {
      if (option->is(Kind::Name)) tags.push_back(option->text());
      if (!option->is(Kind::Keyword) || !(*option)[0].is_name("alias")) continue;
      if (!(*option)[1].is(Kind::String)) throw Error((*option)[1].span, "`alias=` takes an op's name, in quotes");
      aliased = find_op(string_value((*option)[1]));
      if (aliased == nullptr) throw Error((*option)[1].span, "no op of this name is defined");
    }
  }
  std::string name = op_spelling(module, statement[0]);
  if (const auto earlier = ops_by_name_.find(name); earlier != ops_by_name_.end()) {
    throw Error(statement[0].span, fmt::format("the op `{}` is defined twice", printable(name)),
                "the first is at " + earlier->second->syntax->span.location().str());
  }
  if (aliased != nullptr) {
    OpEntry* const other = ops_by_name_.at(aliased->name());
    ops_by_name_[arena.text(name)] = other;
    return;
  }
  OpEntry& entry = op_entries_.emplace_back(OpEntry{nullptr, &statement, &module});
  entry.op = &ops_.emplace_back(std::move(name), std::move(tags), [this, &entry] { return definition(entry); });
  entry.op->number = ops_.size() - 1;
  ops_by_name_[entry.op->name()] = &entry;
}

void Library::require_params_exist() const {
  std::vector<std::string> known;
  for (const Declaration& declaration : declarations_) {
    if (declaration.is(Kind::Param)) known.emplace_back((*declaration.syntax)[0].text());
  }
  for (const auto& [name, value] : params_) {
    if (std::ranges::find(known, name) == known.end()) {
      throw Error(fmt::format("the rules have no param `{}` to set", printable(name)),
                  suggestion_or_list(name, known, "params"));
    }
  }
}

std::vector<std::string> dialects_of(const RuleSource& source, const StandardLibrary& standard, FileTexts* texts) {
  std::vector<std::string> dialects;
  const std::string_view path = source.value;
  const bool is_file = source.kind == RuleSource::Kind::File;
  if (is_file && path.starts_with(kStandardPrefix)) {
    for (const StandardLibrary::File& file : standard.files) {
      if (file.name == standard_name(path)) dialects.emplace_back(file.dialect);
    }
    if (dialects.empty()) no_standard_file(standard, "", standard_name(path), std::nullopt);
    return dialects;
  }
  const std::unique_ptr<SyntaxTree> tree =
      is_file ? parse(read_source(path, texts)) : parse({source.label, source.value}, Grammar::Snippet);
  for (const Syntax* statement : tree->root->children) {
    if (!statement->is(Kind::Dialect)) continue;
    const std::string_view name = dialect_named(*statement, standard);
    if (std::ranges::find(dialects, name) == dialects.end()) dialects.emplace_back(name);
  }
  if (dialects.empty() && is_file) {
    throw Error(fmt::format("{} names no dialect", printable(path)),
                fmt::format("start it with a line such as `dialect {}`", standard.dialects[0]));
  }
  return dialects;
}

}  // namespace rw

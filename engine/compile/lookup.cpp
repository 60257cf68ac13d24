// What a name in a module refers to.
#include <fmt/format.h>

#include <set>

#include "dsl/text.h"
#include "engine/compile/library.h"
#include "engine/text/notation.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;

std::string dotted(const Syntax& name) {
  if (!name.is(Kind::Member)) return std::string(name.text());
  return dotted(name[0]) + "." + (name[1].is(Kind::String) ? string_value(name[1]) : std::string(name[1].text()));
}

}  // namespace

// The module, what it imports, and last its dialect's op definitions with their helpers, and the core.
std::vector<const Module*> Library::visible_from(const Module& module) const {
  std::vector<const Module*> visible = {&module};
  const auto add = [&](const Module* other) {
    if (std::ranges::find(visible, other) == visible.end()) visible.push_back(other);
  };
  for (size_t i = 0; i < visible.size(); ++i) {
    std::ranges::for_each(visible[i]->imports, add);
    const auto prelude = preludes_.find(module.dialect);
    if (i + 1 == visible.size() && prelude != preludes_.end()) add(prelude->second);
  }
  add(&modules_.front());
  return visible;
}

Declaration* Library::find(const Module& module, std::string_view name) const {
  if (module.visible.empty()) module.visible = visible_from(module);
  for (const Module* other : module.visible) {
    if (const auto found = other->declarations.find(name); found != other->declarations.end()) return found->second;
  }
  return nullptr;
}

std::vector<std::string> Library::names_of(const Module& module, std::initializer_list<Kind> kinds) const {
  const std::vector<const Module*> visible = visible_from(module);
  std::vector<std::string> names;
  for (const Declaration& declaration : declarations_) {
    if (std::ranges::find(kinds, declaration.syntax->kind) != kinds.end() &&
        std::ranges::find(visible, declaration.module) != visible.end()) {
      names.emplace_back((*declaration.syntax)[0].text());
    }
  }
  return names;
}

// Ops of the program's dialect and custom ones go by their own names, and the others by `dialect.Name`.
std::string Library::op_spelling(const Module& module, const Syntax& name) {
  std::string spelling = dotted(name);
  std::string dialect = module.dialect;
  if (const std::string prefix = spelling.substr(0, spelling.find('.'));
      prefix != spelling && (prefix != kCustom || dialect == kCustom) &&
      std::ranges::find(standard_.dialects, prefix) != standard_.dialects.end() &&
      (prefix != dialect || std::ranges::count(spelling, '.') == 1)) {  // `onnx.brevitas.Quant` names a domain
    dialect = prefix;
    spelling.erase(0, prefix.size() + 1);
  }
  if (dialect == dialect_ || spelling.starts_with(kCustomPrefix)) return spelling;
  if (dialect != module.dialect && !preludes_.contains(dialect)) {
    preludes_[dialect] = &load_standard(dialect, "ops", name.span);
  }
  return dialect + "." + spelling;
}

bool Library::declares_no_op() const {
  return std::ranges::none_of(op_entries_,
                              [](const OpEntry& entry) { return entry.op->is_declared() && !entry.module->standard; });
}

const Op* Library::try_op(const Module& module, const Syntax& name) {
  std::string spelling = op_spelling(module, name);
  if (const Op* known = find_op(spelling)) return known;
  // A mistyped member, or `np.sqrt`, must not pass for an op of some domain.
  const bool in_a_domain = name.is(Kind::Member) && has_domains(module) && module.dialect == dialect_ &&
                           spelling.find('.') != std::string::npos && !spelling.starts_with("np.") &&
                           (name[0].is(Kind::Member) || name[1].is(Kind::String) || is_capitalised(name[1].text()));
  const bool takes_any = dialect_ == kCustom && spelling.find('.') == std::string::npos && declares_no_op();
  if (!spelling.starts_with(kCustomPrefix) && !in_a_domain && !takes_any) return nullptr;
  OpEntry& entry = op_entries_.emplace_back(OpEntry{&ops_.emplace_back(std::move(spelling)), &name, &module});
  entry.op->number = ops_.size() - 1;
  ops_by_name_[entry.op->name()] = &entry;
  return entry.op;
}

const Op& Library::op(const Module& module, const Syntax& name) {
  if (const Op* known = try_op(module, name)) return *known;
  const std::string spelling = op_spelling(module, name);
  std::string hint = suggestion(op_notation(dialect_, spelling), op_names());
  if (spelling.size() <= 2) hint = "a capitalised name is an op; variables start in lower case";
  if (spelling.starts_with("np.") || spelling.starts_with("numpy.")) hint = "NumPy's functions need no prefix";
  if (hint.empty()) {
    hint = fmt::format("a custom op is written `custom.{}`", printable(spelling.substr(spelling.rfind('.') + 1)));
  }
  const std::string prefix = spelling.substr(0, spelling.find('.'));
  throw Error(
      name.span,
      fmt::format("{} has no op `{}`", preludes_.contains(prefix) ? prefix : module.dialect, printable(dotted(name))),
      hint);
}

const Op* Library::find_op(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = ops_by_name_.find(name);
  // Reading on first use does not change what the library means.
  return found == ops_by_name_.end() ? const_cast<Library*>(this)->load_from_registry(name) : found->second->op;
}

Declaration Library::declaration_of(const Op& op) const {
  const OpEntry& entry = *ops_by_name_.at(op.name());
  return {entry.syntax, entry.module};
}

const Datum* Library::enum_member(const Module& module, std::string_view name) {
  for (const std::string& enum_name : names_of(module, {Kind::Enum})) {
    if (const Datum* member = find_attribute(enumeration(*find(module, enum_name)).members, name)) return member;
  }
  return nullptr;
}

std::string Library::op_for_operator(std::string_view symbol, size_t operands) const {
  // Finds `a + b` or `-x` on plain operands, also inside a wrapper such as an activation.
  const std::function<bool(const Syntax&)> is_it = [&](const Syntax& value) {
    if (value.is(Kind::Call)) return value.size() > 1 && is_it(value[1]) && value.size() > 2;
    if (operands == 1) return value.is(Kind::Negate) && value[0].is(Kind::Name);
    return (value.is(Kind::Binary) || value.is(Kind::Compare)) && value[1].text() == symbol &&
           value[0].is(Kind::Name) && value[2].is(Kind::Name) && value[0].text() != value[2].text();
  };
  for (const OpEntry& entry : op_entries_) {
    const Syntax* value = entry.syntax->find(Kind::Default);
    if (value != nullptr && is_it((*value)[0])) return op_notation(dialect_, entry.op->name());
  }
  return "";
}

std::vector<const Op*> Library::ops() const {
  load_whole_registry();
  std::vector<const Op*> all;
  for (const Op& op : ops_) {
    if (!op.is(Trait::Inline)) all.push_back(&op);
  }
  return all;
}

std::vector<std::string> Library::op_names() const {
  std::vector<std::string> names;
  for (const Op* op : ops()) names.push_back(op_notation(dialect_, op->name()));
  return names;
}

std::vector<std::string> Library::tag_names() const {
  std::set<std::string_view> tags(kTraitNames.begin(), kTraitNames.end());
  for (const Op& op : ops_) tags.insert(op.tags().begin(), op.tags().end());
  return {tags.begin(), tags.end()};
}

std::vector<std::string> Library::attribute_names() const {
  load_whole_registry();
  std::set<std::string_view> names;
  const auto add_from = [&](const Syntax& statement) {
    const Syntax* parameters =
        statement.is(Kind::Op) || statement.is(Kind::Attributes) ? statement.find(Kind::Parameters) : nullptr;
    for (size_t i = 0; parameters != nullptr && i < parameters->size(); ++i) {
      names.insert((*parameters)[i].find(Kind::Name)->text());
    }
  };
  for (const Declaration& declaration : declarations_) add_from(*declaration.syntax);
  for (const OpEntry& entry : op_entries_) add_from(*entry.syntax);
  return {names.begin(), names.end()};
}

}  // namespace rw

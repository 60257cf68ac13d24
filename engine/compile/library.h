// The loaded rule files of one program, and all that they declare. It owns everything that compiled code points to.
//
// Declarations are compiled when first used, so that a run pays only for the ops that its model has. That can
// happen while rules are being applied, on several threads, so it is done under a lock.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <filesystem>
#include <map>
#include <mutex>

#include "dsl/error.h"
#include "dsl/syntax.h"
#include "engine/eval/external.h"
#include "engine/match/plan.h"
#include "engine/rules.h"

namespace rw {

struct Module;

// A def, pattern, param, enum or group of attributes.
struct Declaration {
  const Syntax* syntax = nullptr;
  const Module* module = nullptr;
  Def* def = nullptr;
  Plan* plan = nullptr;
  Enum* enumeration = nullptr;

  bool is(Syntax::Kind kind) const { return syntax->is(kind); }
};

// One file, as one dialect sees it.
struct Module {
  std::unique_ptr<SyntaxTree> tree;
  std::string dialect;
  std::filesystem::path folder;
  bool standard = false;
  bool has_section = false;
  std::vector<const Syntax*> statements;
  std::map<const Syntax*, const Module*> imported_by;  // what each import statement loaded
  std::vector<const Module*> imports;
  absl::flat_hash_map<std::string_view, Declaration*> declarations;
  mutable std::vector<const Module*> visible;  // where its names are looked up, once that has been asked
};

class Library final : public OpTable {
 public:
  Library(std::string dialect, const StandardLibrary& standard, const CompileOptions& options);

  // Loading (library.cpp). A text sees the declarations of the modules in `imports`.

  const Module& load_file(std::string_view path);
  const Module& load_text(Source source, Grammar grammar, std::span<const Module* const> imports = {});
  // Null if the dialect has no such standard file.
  const Module* load_if_standard(std::string_view name);
  // Reports the mistakes in what `module` declares, used or not.
  void compile_declarations(const Module& module);
  void require_params_exist() const;

  // Names (lookup.cpp)

  const std::string& dialect() const { return dialect_; }
  Declaration* find(const Module& module, std::string_view name) const;
  std::vector<std::string> names_of(const Module& module, std::initializer_list<Syntax::Kind> kinds) const;
  // Null for a capitalised name that is no op.
  const Op* try_op(const Module& module, const Syntax& name);
  const Op& op(const Module& module, const Syntax& name);
  const Op* find_op(std::string_view name) const override;
  // The `op` statement of a declared op.
  Declaration declaration_of(const Op& op) const;
  const Def* role(std::string_view name) const override;
  // The member of that name in any enum.
  const Datum* enum_member(const Module& module, std::string_view name);
  // The op whose value is `a + b`, for the symbol "+"; empty if there is none.
  std::string op_for_operator(std::string_view symbol, size_t operands) const;
  std::vector<const Op*> ops() const;
  std::vector<std::string> op_names() const;  // as rules write them
  std::vector<std::string> tag_names() const;
  std::vector<std::string> attribute_names() const;

  // Compiling on first use (declarations.cpp)

  const Def& def(Declaration& declaration);
  const Plan& pattern(Declaration& declaration);
  const Enum& enumeration(Declaration& declaration);

  // Storage

  Arena arena;
  std::deque<Code> codes;
  std::deque<Let> lets;
  std::deque<Plan> plans;
  std::deque<Tensor> tensors;

 private:
  struct OpEntry {
    Op* op = nullptr;
    const Syntax* syntax = nullptr;
    const Module* module = nullptr;
    const OpDefinition* definition = nullptr;
    bool compiling = false;
  };

  const Module& load_path(std::string_view path, const Module* importer, std::optional<Span> at);
  const Module& load_standard(std::string_view dialect, std::string_view name, std::optional<Span> at);
  Module& add_module(Source source, Grammar grammar, std::string_view dialect);
  const Op* load_from_registry(std::string_view op);
  void load_whole_registry() const;
  void read_module(Module& module);
  void declare(Module& module, const Syntax& statement);
  void declare_op(const Module& module, const Syntax& statement);
  const OpDefinition* definition(OpEntry& entry);
  std::string op_spelling(const Module& module, const Syntax& name);
  bool declares_no_op() const;
  bool has_domains(const Module& module) const { return find(module, "has_domains") != nullptr; }
  std::vector<const Module*> visible_from(const Module& module) const;
  Code param_value(const Declaration& declaration, Def& def);

  std::string dialect_;
  StandardLibrary standard_;
  std::string_view registry_;  // `op` statements, each read when its op is first named
  std::map<std::string, std::string> params_;
  std::map<std::string, External, std::less<>> externals_;
  FileTexts* texts_;
  Grammar standard_grammar_;
  mutable std::recursive_mutex mutex_;
  int depth_ = 0;  // of imports, or of declarations that are being compiled
  std::deque<Module> modules_;
  std::map<std::string, const Module*> loaded_;
  std::map<std::string, const Module*, std::less<>> preludes_;
  std::deque<Declaration> declarations_;
  std::deque<Op> ops_;
  std::deque<OpEntry> op_entries_;
  absl::flat_hash_map<std::string_view, OpEntry*> ops_by_name_;
  std::deque<OpDefinition> op_definitions_;
  std::deque<Def> defs_;
  std::deque<Enum> enums_;
  std::vector<std::unique_ptr<SyntaxTree>> param_trees_;
};

// The dialect of a program's own graph, whose ops the rule files declare. In any other, its ops need no declaration.
constexpr std::string_view kCustom = "custom";

inline bool is_capitalised(std::string_view name) { return name[0] >= 'A' && name[0] <= 'Z'; }

}  // namespace rw

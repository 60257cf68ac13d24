// A variable that is bound and never used: its name occurs once in its statement.
#include "author/check/checks.h"
#include "engine/compile/expression_compiler.h"

namespace rw::author {
namespace {

using Kind = Syntax::Kind;

class UnusedNames {
 public:
  UnusedNames(Library& library, const Module& module, std::vector<Finding>& findings)
      : compiler_(library, module), findings_(findings) {}

  void check(const Syntax& statement) {
    if (statement.is(Kind::Repeat)) {
      for (const Syntax* inner : statement.children) check(*inner);
    }
    const bool is_rule = statement.is(Kind::Rule) || statement.is(Kind::Forbid);
    if (!is_rule && !statement.is(Kind::Pattern) && !statement.is(Kind::Def)) return;
    std::vector<std::string_view> names;
    for (const Syntax* part : statement.children.subspan(1)) {
      if (!part->is(Kind::Options)) collect_names(*part, names);
    }
    // `=>` replaces the names that its pattern is assigned to.
    if (statement.find(Kind::Arrow) != nullptr && (*statement.find(Kind::Match))[0].size() == 2) {
      collect_names((*statement.find(Kind::Match))[0][0], names);
    }
    counts_.clear();
    for (const std::string_view name : names) ++counts_[name];
    if (is_rule) return walk(statement, statement, /*binds=*/false);
    walk(statement.back(), statement, /*binds=*/statement.is(Kind::Pattern));
  }

 private:
  void walk(const Syntax& syntax, const Syntax& parent, bool binds) {
    if (syntax.is(Kind::Name) && binds) check_name(syntax, parent);
    for (size_t i = 0; i < syntax.size(); ++i) {
      if (i == 0 && (syntax.is(Kind::Keyword) || syntax.is(Kind::Call))) continue;
      const bool is_target =
          i == 0 && (syntax.is(Kind::Let) || syntax.is(Kind::For) || (syntax.is(Kind::Line) && syntax.size() == 2));
      const bool is_pattern = syntax.is(Kind::Match) || (syntax.is(Kind::Is) && i == 2);
      walk(syntax[i], syntax, is_target || is_pattern || (binds && !syntax.is(Kind::Member)));
    }
  }

  void check_name(const Syntax& syntax, const Syntax& parent) {
    const std::string_view name = syntax.text();
    if (name[0] == '_' || name[0] == '$' || is_capitalised(name) || counts_[name] != 1 || compiler_.is_global(name)) {
      return;
    }
    findings_.push_back(
        {place_at(syntax.span, fmt::format("`{}` is bound and never used", name)),
         parent.is(Kind::DoubleStar) ? fmt::format("pass `**{}` on, or write `**_` to drop these attributes", name)
         : parent.is(Kind::Bind)     ? fmt::format("use it, or drop `{} :=`", name)
                                     : fmt::format("use it, or write `_{}` to say that it is not needed", name)});
  }

  ExpressionCompiler compiler_;
  std::vector<Finding>& findings_;
  absl::flat_hash_map<std::string_view, int> counts_;
};

}  // namespace

void find_unused(Library& library, const Module& module, std::vector<Finding>& findings) {
  UnusedNames names(library, module, findings);
  for (const Syntax* statement : module.statements) names.check(*statement);
}

}  // namespace rw::author

// The ops that a rule's root and its producers must have. Leaving a test out is always safe, since the plan repeats
// it, and that is how a rule's share of the tree stays bounded.
#include "engine/compile/pattern_compiler.h"
#include "engine/eval/evaluator.h"

namespace rw {
namespace {

using Kind = Syntax::Kind;

constexpr size_t kMostPaths = 32;
constexpr int kMostIndirections = 4;  // through statements and named patterns

}  // namespace

// All ways to extend `path` by what `pattern` asks of the producer `at`.
std::vector<ProbePath> PatternCompiler::probe(const ProbePath& path, const Syntax& pattern, Probe at,
                                              int indirections) {
  const auto both = [](std::vector<ProbePath> paths, const std::vector<ProbePath>& more) {
    paths.insert(paths.end(), more.begin(), more.end());
    return paths;
  };
  if (path.size() == kMostProbes) return {path};
  const bool may_look_through = indirections < kMostIndirections;
  switch (pattern.kind) {
    case Kind::Typed: return probe(path, pattern[0], at, indirections);
    case Kind::Bind: return probe(path, pattern[1], at, indirections);
    case Kind::Alternative:
      return both(probe(path, pattern[0], at, indirections), probe(path, pattern[1], at, indirections));
    case Kind::Name:
      for (const MatchStatement& statement : statements_) {
        const auto assigns = [&](const Syntax* target) {
          return !target->is(Kind::Star) && target_name(*target).text() == pattern.text();
        };
        if (may_look_through && !pattern.is_name("_") && std::ranges::any_of(statement.targets, assigns)) {
          return probe(path, *statement.pattern, at, indirections + 1);
        }
      }
      break;
    case Kind::Call: {
      const Syntax& callee = pattern[0];
      if (callee.is(Kind::Optional)) {
        return both(probe_op(path, pattern, callee[0], at, indirections), probe(path, pattern[1], at, indirections));
      }
      if (is_op_pattern(callee)) return probe_op(path, pattern, callee, at, indirections);
      const Declaration* named = expressions_.library.find(*expressions_.module, callee.text());
      if (named == nullptr || !named->is(Kind::Pattern) || !may_look_through || !path.empty()) break;
      ExpressionCompiler its_own(expressions_.library, *named->module);
      PatternCompiler inner(its_own, plan_);
      std::vector<ProbePath> paths = inner.probe(path, named->syntax->back(), at, indirections + 1);
      root_may_be_constant_ = root_may_be_constant_ || inner.root_may_be_constant_;
      return paths;
    }
    default: break;
  }
  if (!path.empty()) return {path};
  root_may_be_constant_ = true;
  return {{at}};
}

std::vector<ProbePath> PatternCompiler::probe_op(const ProbePath& path, const Syntax& call, const Syntax& callee,
                                                 Probe at, int indirections) {
  std::vector<const Op*> ops = ops_of(callee);
  if (ops.empty()) ops.push_back(nullptr);
  std::vector<ProbePath> all;
  for (const Op* op : ops) {
    std::vector<ProbePath> paths = {path};
    paths[0].push_back({at.from, at.operand, op});
    const bool commutes = op == nullptr || op->is(Trait::Commutative);
    int position = 0;
    for (const Syntax* argument : call.children.subspan(1)) {
      if (argument->is(Kind::Star)) break;
      if (argument->is(Kind::Keyword) || argument->is(Kind::DoubleStar)) continue;
      const Probe next{static_cast<int>(path.size()), commutes && position < 2 ? Probe::kEitherOperand : position};
      ++position;
      std::vector<ProbePath> extended;
      for (size_t i = 0; i < paths.size() && extended.size() <= kMostPaths; ++i) {
        std::ranges::move(probe(paths[i], *argument, next, indirections), std::back_inserter(extended));
      }
      if (extended.size() * ops.size() <= std::max(kMostPaths, ops.size())) paths = std::move(extended);
    }
    std::ranges::move(paths, std::back_inserter(all));
  }
  return all;
}

}  // namespace rw

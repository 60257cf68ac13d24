#include "engine/graph/symbols.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

namespace rw {
namespace {

using Product = std::vector<int64_t>;
using Polynomial = std::map<Product, int64_t>;

// Past these a dimension is merely unknown. The first keeps every product of two coefficients within 64 bits.
constexpr int64_t kLargestCoefficient = int64_t{1} << 29;
constexpr size_t kMostTerms = 8;
constexpr size_t kHighestDegree = 8;

// Adds `factor * b` to `a`.
Polynomial plus(Polynomial a, const Polynomial& b, const Polynomial& factor) {
  for (const auto& [atoms, coefficient] : b) {
    for (const auto& [more_atoms, multiplier] : factor) {
      Product product;
      std::ranges::merge(atoms, more_atoms, std::back_inserter(product));
      a[product] += coefficient * multiplier;
      if (a[product] == 0) a.erase(product);
    }
  }
  return a;
}

Polynomial constant(int64_t number) { return number == 0 ? Polynomial() : Polynomial{{{}, number}}; }
Polynomial minus(const Polynomial& a, const Polynomial& b) { return plus(a, b, constant(-1)); }

bool is_at_least(const Polynomial& a, int64_t bound) {
  return std::ranges::all_of(minus(a, constant(bound)), [](const auto& term) { return term.second > 0; });
}

std::optional<bool> compared(Operator op, const Polynomial& a, const Polynomial& b) {
  using enum Operator;
  if (op == Less || op == LessEqual) return compared(op == Less ? Greater : GreaterEqual, b, a);
  const Polynomial up = minus(a, b);
  const Polynomial down = minus(b, a);
  if (op == Equal || op == NotEqual) {
    if (up.empty() || is_at_least(up, 1) || is_at_least(down, 1)) return up.empty() == (op == Equal);
    return std::nullopt;
  }
  const int64_t margin = op == Greater ? 1 : 0;
  if (is_at_least(up, margin)) return true;
  return is_at_least(down, 1 - margin) ? std::optional(false) : std::nullopt;
}

}  // namespace

int64_t Symbols::fresh() {
  entries_.emplace_back();
  return -1 - std::ssize(entries_);
}

int64_t Symbols::named(std::string_view name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  const int64_t symbol = fresh();
  return by_name_[entries_.back().name = name] = symbol;
}

std::string Symbols::text(int64_t symbol) const {
  const Entry& known = entry(symbol);
  if (known.polynomial.empty()) return known.name.empty() ? fmt::format("d{}", -2 - symbol) : known.name;
  std::string sum;
  for (auto term = known.polynomial.end(); term != known.polynomial.begin();) {
    --term;  // so that the constant comes last
    std::vector<std::string> factors;
    if (std::abs(term->second) != 1 || term->first.empty()) factors.push_back(std::to_string(std::abs(term->second)));
    for (const int64_t atom : std::views::reverse(term->first)) factors.push_back(text(atom));
    sum += fmt::format("{}{}", term->second < 0 ? "-" : sum.empty() ? "" : "+", fmt::join(factors, "*"));
  }
  return sum;
}

Polynomial Symbols::polynomial_of(const Datum& datum) const {
  if (!datum.is(Datum::Kind::Symbol)) return constant(datum.integer);
  return entry(datum.integer).polynomial.empty() ? Polynomial{{{datum.integer}, 1}} : entry(datum.integer).polynomial;
}

std::optional<Datum> Symbols::datum_of(const Polynomial& polynomial) {
  if (polynomial.empty()) return Datum::of_int(0);
  const auto& [atoms, coefficient] = *polynomial.begin();
  if (polynomial.size() == 1 && atoms.empty()) return Datum::of_int(coefficient);
  if (polynomial.size() == 1 && atoms.size() == 1 && coefficient == 1) return Datum::of_symbol(atoms[0]);
  const auto is_large = [](const auto& term) {
    return term.first.size() > kHighestDegree || std::abs(term.second) > kLargestCoefficient;
  };
  if (polynomial.size() > kMostTerms || std::ranges::any_of(polynomial, is_large)) return std::nullopt;
  const auto [found, is_new] = by_polynomial_.try_emplace(polynomial);
  if (is_new) {
    found->second = fresh();
    entries_.back().polynomial = polynomial;
  }
  return Datum::of_symbol(found->second);
}

int64_t Symbols::atom(Operator op, const Polynomial& a, const Polynomial& b) {
  const auto [found, is_new] = by_operation_.try_emplace({op, a, b});
  return is_new ? found->second = fresh() : found->second;
}

// The terms that `b` divides come out, and what is left becomes an atom.
std::optional<Polynomial> Symbols::quotient(Polynomial a, const Polynomial& b) {
  if (b.empty() || !is_at_least(b, 0)) return std::nullopt;
  if (a == b) return constant(1);
  const auto& [divisors, divisor] = *b.begin();
  Polynomial whole;
  for (const auto& [atoms, coefficient] : b.size() == 1 ? a : Polynomial()) {
    if (!std::ranges::includes(atoms, divisors) || (coefficient % divisor != 0 && !atoms.empty())) continue;
    Product rest;
    std::ranges::set_difference(atoms, divisors, std::back_inserter(rest));
    whole = plus(whole, {{rest, 1}}, constant(rw::calculate(Operator::FloorDivide, coefficient, divisor)));
  }
  a = minus(a, plus({}, whole, b));
  if (a.empty() || compared(Operator::Less, a, b).value_or(false)) {
    return is_at_least(a, 0) ? std::optional(whole) : std::nullopt;
  }
  if (!is_at_least(a, 0)) return std::nullopt;
  return plus(whole, {{{atom(Operator::FloorDivide, a, b)}, 1}}, constant(1));
}

std::optional<Datum> Symbols::calculate(Operator op, const Datum& a, const Datum& b) {
  const auto [result, is_new] = results_.try_emplace({op, a.kind, a.integer, b.kind, b.integer});
  return is_new ? result->second = work_out(op, a, b) : result->second;
}

std::optional<Datum> Symbols::work_out(Operator op, const Datum& a, const Datum& b) {
  using enum Operator;
  for (const Datum& side : {a, b}) {
    const bool is_small =
        side.is(Datum::Kind::Int) && side.integer >= -kLargestCoefficient && side.integer <= kLargestCoefficient;
    if (!is_small && !side.is(Datum::Kind::Symbol)) return std::nullopt;
  }
  const Polynomial x = polynomial_of(a);
  const Polynomial y = polynomial_of(b);
  switch (op) {
    case Add: return datum_of(plus(x, y, constant(1)));
    case Subtract: return datum_of(minus(x, y));
    case Multiply: return datum_of(plus({}, x, y));
    case FloorDivide:
    case Modulo: {
      const std::optional<Polynomial> whole = quotient(x, y);
      return whole ? datum_of(op == Modulo ? minus(x, plus({}, *whole, y)) : *whole) : std::nullopt;
    }
    case Minimum:
    case Maximum: {
      if (is_at_least(minus(x, y), 0)) return datum_of(op == Maximum ? x : y);
      if (is_at_least(minus(y, x), 0)) return datum_of(op == Maximum ? y : x);
      const int not_negative = (is_at_least(x, 0) ? 1 : 0) + (is_at_least(y, 0) ? 1 : 0);
      if (not_negative < (op == Maximum ? 1 : 2)) return std::nullopt;
      return Datum::of_symbol(atom(op, std::min(x, y), std::max(x, y)));
    }
    default: break;
  }
  const std::optional<bool> truth = is_comparison(op) ? compared(op, x, y) : std::nullopt;
  return truth ? std::optional(Datum::of_bool(*truth)) : std::nullopt;
}

int64_t Symbols::broadcast(int64_t a, int64_t b) {
  const auto members = [&](int64_t symbol) {
    return entry(symbol).broadcast.empty() ? Product{symbol} : entry(symbol).broadcast;
  };
  Product all;
  std::ranges::set_union(members(a), members(b), std::back_inserter(all));
  const auto [found, is_new] = by_broadcast_.try_emplace(all);
  if (is_new) {
    found->second = fresh();
    // Past that it counts as an atom. It is still the same each time, or inference would never settle.
    if (all.size() <= kMostTerms * kHighestDegree) entries_.back().broadcast = all;
  }
  return found->second;
}

}  // namespace rw

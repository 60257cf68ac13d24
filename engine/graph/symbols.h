// The dynamic dimensions of one graph, and arithmetic on them.
//
// A symbol stands for a polynomial over atoms, so `batch * 384 // 384` is `batch` again. An atom is a dimension of an
// input, or the result of an operation that no polynomial states; none is negative. Equal expressions share a symbol.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "engine/graph/datum.h"
#include "engine/tensor/arithmetic.h"

namespace rw {

class Symbols {
 public:
  // The same name gives the same symbol.
  int64_t named(std::string_view name);
  int64_t fresh();
  // The name that `named` was given, or nothing.
  std::string_view given_name(int64_t symbol) const { return entry(symbol).name; }
  std::string text(int64_t symbol) const;

  // On symbols and integers. Gives a symbol, an integer, a boolean, or nothing if that depends on the dimensions.
  std::optional<Datum> calculate(Operator op, const Datum& a, const Datum& b);
  // The dimension that two symbols broadcast to.
  int64_t broadcast(int64_t a, int64_t b);

 private:
  using Product = std::vector<int64_t>;           // of atoms, sorted
  using Polynomial = std::map<Product, int64_t>;  // no coefficient is 0
  struct Entry {
    std::string name;
    Polynomial polynomial;  // empty for an atom
    Product broadcast;      // the symbols that it is the broadcast of
  };

  const Entry& entry(int64_t symbol) const { return entries_[-2 - symbol]; }
  std::optional<Datum> work_out(Operator op, const Datum& a, const Datum& b);
  Polynomial polynomial_of(const Datum& datum) const;
  std::optional<Datum> datum_of(const Polynomial& polynomial);
  int64_t atom(Operator op, const Polynomial& a, const Polynomial& b);
  std::optional<Polynomial> quotient(Polynomial a, const Polynomial& b);

  std::vector<Entry> entries_;
  std::map<std::string, int64_t, std::less<>> by_name_;
  std::map<Polynomial, int64_t> by_polynomial_;
  std::map<Product, int64_t> by_broadcast_;
  absl::flat_hash_map<std::tuple<Operator, Datum::Kind, int64_t, Datum::Kind, int64_t>, std::optional<Datum>> results_;
  std::map<std::tuple<Operator, Polynomial, Polynomial>, int64_t> by_operation_;
};

}  // namespace rw

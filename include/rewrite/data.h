// The plain data that passes between a program and its rules.
#pragma once

#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <type_traits>
#include <variant>
#include <vector>

#include "rewrite/dtype.h"
#include "rewrite/error.h"

namespace rewrite {

using Shape = std::vector<int64_t>;

// A constant: dense, row-major and immutable. Copies share their bytes, and keep them alive.
class Array {
 public:
  // A view, which `owner` keeps valid. Throws Error if the size does not fit the shape.
  Array(DType dtype, Shape shape, std::string_view bytes, std::shared_ptr<const void> owner);
  // `compute` runs once, when the bytes are first read.
  Array(DType dtype, Shape shape, std::function<std::string()> compute);
  template <typename Number>
  Array(Shape shape, std::vector<Number> elements)
      : Array(std::move(shape), std::make_shared<const std::vector<Number>>(std::move(elements))) {}

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  // They need not be aligned.
  std::string_view bytes() const;

  // A copy. Throws Error unless `Number` is the element type.
  template <typename Number>
  std::vector<Number> elements() const {
    require(dtype_of<Number>());
    std::vector<Number> copy(bytes().size() / sizeof(Number));
    bytes().copy(reinterpret_cast<char*>(copy.data()), bytes().size());
    return copy;
  }

 private:
  template <typename Number>
  Array(Shape shape, const std::shared_ptr<const std::vector<Number>>& held)
      : Array(dtype_of<Number>(), std::move(shape),
              {reinterpret_cast<const char*>(held->data()), held->size() * sizeof(Number)}, held) {}

  template <typename Number>
  static DType dtype_of() {
    static_assert(std::is_arithmetic_v<Number>);
    const char* family = std::is_floating_point_v<Number> ? "f" : std::is_signed_v<Number> ? "i" : "u";
    return dtype_named(family + std::to_string(8 * sizeof(Number))).value();
  }
  void require(DType wanted) const;

  struct Storage;
  DType dtype_;
  Shape shape_;
  std::shared_ptr<Storage> storage_;
};

struct Type {
  DType dtype = DType::Unknown;
  std::optional<Shape> shape;  // absent if the rank is unknown; a dynamic dimension is -1
  // Empty, or one for each dimension. Dynamic ones of the same name are equal.
  std::vector<std::string> dimension_names;
  // If it is quantized: real = scale * (stored - zero_point), with one pair, or one for each index along `axis`.
  std::vector<float> scale;
  std::vector<int64_t> zero_point;
  int axis = 0;

  // As rules spell it: `i8(0.1, -128)[1, 8]`.
  std::string str() const;
};

// What an op reads or makes, as it was when this was taken.
struct Value {
  std::string name;
  Type type;
  std::optional<Array> constant;
};

// What an attribute holds, a variable binds, or a function takes and gives. `std::monostate` is `none`.
struct Data;
using List = std::vector<Data>;
using Attributes = std::map<std::string, Data>;
struct Data
    : std::variant<std::monostate, bool, int64_t, float, double, std::string, DType, List, Attributes, Array, Value> {
  using variant::variant;

  // Throws Error if it holds something else. Any number can be had as a `double`.
  template <typename Wanted>
  std::conditional_t<std::is_arithmetic_v<Wanted>, Wanted, const Wanted&> as() const {
    if (const Wanted* held = std::get_if<Wanted>(this)) return *held;
    if constexpr (std::is_same_v<Wanted, double>) {
      return std::holds_alternative<float>(*this) ? as<float>() : static_cast<double>(as<int64_t>());
    }
    refuse();
  }

 private:
  [[noreturn]] void refuse() const;
};

// The body of an `extern def`. A constant comes as an Array of its real values, and any other value as a Value. It may
// be called often and on several threads, and must give the same answer to the same arguments.
using Function = std::function<Data(const List& arguments)>;

}  // namespace rewrite

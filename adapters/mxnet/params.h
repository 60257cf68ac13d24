// The .params file: where it lies, and its arrays.
#pragma once

#include <optional>

#include "engine/io/output_file.h"
#include "engine/tensor/tensor.h"

namespace rw::mxnet {

constexpr std::string_view kArgumentPrefix = "arg:";
constexpr std::string_view kAuxiliaryPrefix = "aux:";

// The first word of an array's record. The oldest form has the rank there.
enum class ArrayForm : uint32_t { Oldest = 0, V1 = 0xF993FAC8, V2 = 0xF993FAC9, NumPy = 0xF993FACA };

struct Array {
  std::string_view key;     // its variable's name, perhaps after a prefix
  std::string_view record;  // all of it but the key
  const InputFile* file = nullptr;
  std::optional<Tensor> tensor;  // an array may hold nothing
  bool is_sparse = false;

  std::string_view name() const;
  std::string_view prefix() const { return key.substr(0, key.size() - name().size()); }
};

struct Params {
  enum class End : uint8_t { Whole, InArrays, InNames };

  std::vector<Array> arrays;  // of a file that is cut short, those that are whole
  ArrayForm form = ArrayForm::V2;
  End end = End::Whole;
  uint64_t stated_count = 0;
  std::optional<Shape> broken_shape;  // of the array in which it ends
};

// Reads only the headers. Throws FormatError for any damage but an early end.
Params read_params(const InputFile& file);

// A stored array, or else a tensor.
struct NamedArray {
  std::string key;
  const Array* stored = nullptr;
  const Tensor* tensor = nullptr;
};
void write_params(std::span<const NamedArray> arrays, ArrayForm form, OutputFile& out);

// The files beside a symbol that may hold its weights, the likeliest first.
std::vector<std::filesystem::path> params_beside(const std::filesystem::path& symbol);
// Where a symbol's weights go if they were read from `old`, which may be empty.
std::filesystem::path params_for(const std::filesystem::path& symbol, const std::filesystem::path& old);

}  // namespace rw::mxnet

// TensorProto and TypeProto, to the engine's constants and types and back.
#pragma once

#include "adapters/onnx/source.h"

namespace rw::onnx {

DType dtype_of(int64_t code);
int64_t code_of(DType dtype);

struct ReadTensor {
  std::string_view name;
  Tensor tensor;  // strings are held as the fields that they came in
  bool is_external = false;
};
// Both throw FormatError, naming the tensor. The bytes of a large one stay unread.
ReadTensor read_tensor(std::string_view proto, SideFiles& side_files);
ReadTensor read_sparse_tensor(std::string_view proto, SideFiles& side_files);

// Decides where the bytes of each tensor go.
class TensorWriter {
 public:
  enum class Outside : uint8_t { WhatWasOutside, AllThatIsLarge };
  TensorWriter(const Source& source, DataFile& data, Outside outside)
      : source_(source), data_(data), outside_(outside) {}

  // `old` is the message that it was read from, if any. `moves` tells whether its bytes go to the data file.
  bool moves(const Tensor& tensor, std::string_view old, bool was_external) const;
  Message write(std::string_view name, const Tensor& tensor, std::string_view old = {}, bool was_external = false);
  Message write_sparse(std::string_view name, std::string_view old);

 private:
  const Source& source_;
  DataFile& data_;
  Outside outside_;
};

// Of a ValueInfoProto. A sequence, a map or an optional is a variant.
Type read_type(std::string_view info, Symbols& symbols);
// Whether what a ValueInfoProto says can hold for every run of the model. `is_free` tells the symbols that do vary.
bool is_true_of(std::string_view info, const Type& type, absl::FunctionRef<bool(int64_t)> is_free);
bool states_empty_shape(std::string_view info);
// The type of `old` gives way to `type` if that is set; its other fields stay.
Message write_info(std::string_view name, std::string_view old, const Type* type, const Symbols& symbols);

}  // namespace rw::onnx

#include "engine/tensor/npy.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/tensor/layout.h"

namespace rw {

Tensor read_npy(std::string_view file) {
  constexpr size_t kLengthAt = 8;  // after the magic and two version bytes
  if (!file.starts_with("\x93NUMPY") || file.size() < kLengthAt + 4) throw Undefined("it is not a .npy file");
  const size_t length_size = file[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[kLengthAt], length_size);
  file.remove_prefix(kLengthAt + length_size);
  const std::string header(file.substr(0, length));
  file.remove_prefix(header.size());

  std::string byte_order;
  std::string family;
  int width = 0;
  std::string extents;
  const bool plain =
      RE2::PartialMatch(header, R"('descr':\s*'([<>|])([bifuc])(\d\d?)')", &byte_order, &family, &width) &&
      RE2::PartialMatch(header, R"('shape':\s*\(([\d, L]*)\))", &extents);
  const auto dtype = family == "b" ? DType::Bool : dtype_named(family + std::to_string(width * 8));
  if (!plain || !dtype || byte_order == ">") throw Undefined("it does not hold little-endian numbers");
  Shape shape;
  re2::StringPiece rest(extents);
  for (int64_t extent = 0; RE2::FindAndConsume(&rest, R"((\d+))", &extent);) shape.push_back(extent);
  if (file.size() != byte_count(*dtype, element_count(shape))) {
    throw Undefined(fmt::format("its {} bytes of data do not fit its shape {}", file.size(), shape_text(shape)));
  }

  if (!RE2::PartialMatch(header, R"('fortran_order':\s*True)")) return Tensor::owning(*dtype, shape, std::string(file));
  Shape reversed_axes(shape.size());
  std::iota(reversed_axes.rbegin(), reversed_axes.rend(), 0);
  return transpose(Tensor::owning(*dtype, {shape.rbegin(), shape.rend()}, std::string(file)), reversed_axes);
}

}  // namespace rw

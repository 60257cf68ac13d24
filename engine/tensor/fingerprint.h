#pragma once

#include <absl/hash/hash.h>

#include "engine/tensor/tensor.h"

namespace rw {

// Equal weights are rare, so their ends tell most apart, and the rest stays unread.
inline size_t fingerprint(const Tensor& tensor) {
  constexpr int64_t kEnd = 64;
  if (bits(tensor.dtype) == 0) return absl::HashOf(tensor.bytes_to_read().view);
  if (tensor.size() == 0) return 0;
  const Tensor::Reader read = tensor.reader();
  const size_t start = absl::HashOf(read(0, std::min(kEnd, tensor.size())));
  const int64_t last = std::max<int64_t>(tensor.size() / kEnd - 1, 0) * kEnd;
  return absl::HashOf(start, read(last, tensor.size() - last));
}

}  // namespace rw

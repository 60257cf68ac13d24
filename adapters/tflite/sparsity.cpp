#include "adapters/tflite/sparsity.h"

#include "adapters/tflite/schema_tables.h"
#include "dsl/limits.h"

namespace rw::tflite {
namespace {

void require(bool holds) {
  if (!holds) throw Undefined("a sparse constant's description is damaged");
}

int64_t index_at(Table level, const Field& field, int64_t position) {
  const TableSchema& schema = level.schema_of(field);
  require(!schema.fields.empty());
  const Field& values = schema.fields[0];
  const char* vector = level.table(field).target(values);
  require(vector != nullptr && position >= 0 && position < load<uint32_t>(vector));
  return load_integer(vector + 4 + position * size_of(values.stored), values.stored);
}

// The stored values are the leaves of a tree with one level for each axis, and one more for each axis of a block.
class Unpacker {
 public:
  Unpacker(Table sparsity, std::string_view stored, const Shape& shape, size_t width)
      : levels_(sparsity.tables(kSparsityParameters["dim_metadata"])), stored_(stored), width_(width) {
    const Vector<int32_t> order = sparsity.numbers<int32_t>(kSparsityParameters["traversal_order"]);
    const Vector<int32_t> blocked = sparsity.numbers<int32_t>(kSparsityParameters["block_map"]);
    require(order.size() == levels_.size() && order.size() == shape.size() + blocked.size() &&
            order.size() <= limits::kRank);
    require(width > 0 && element_count(shape) <= limits::kConstantElements);
    Shape strides(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      strides[axis] = element_count(std::span(shape).subspan(axis + 1));
    }
    Shape blocks(shape.size(), 1);
    Shape axes;
    for (size_t level = 0; level < order.size(); ++level) {
      require(order[level] >= 0 && static_cast<size_t>(order[level]) < order.size());
      const bool inside_block = static_cast<size_t>(order[level]) >= shape.size();
      axes.push_back(inside_block ? blocked[order[level] - shape.size()] : order[level]);
      require(axes.back() >= 0 && axes.back() < std::ssize(shape));
      if (inside_block) blocks[axes.back()] = levels_[level].integer(kDimensionMetadata["dense_size"]);
      require(blocks[axes.back()] > 0);
    }
    for (size_t level = 0; level < order.size(); ++level) {
      const bool inside_block = static_cast<size_t>(order[level]) >= shape.size();
      const int64_t axis = axes[level];
      extents_.push_back(inside_block ? blocks[axis] : shape[axis] / blocks[axis]);
      steps_.push_back(strides[axis] * (inside_block ? 1 : blocks[axis]));
    }
    require(element_count(extents_) == element_count(shape));
    dense_.resize(element_count(shape) * width);
  }

  std::string run() {
    visit(0, 0, 0);
    return std::move(dense_);
  }

 private:
  // `position` counts the nodes of this level, and `element` is where in the dense tensor they start.
  void visit(size_t depth, int64_t position, int64_t element) {
    if (depth == levels_.size()) {
      require((position + 1) * width_ <= stored_.size() && (element + 1) * width_ <= dense_.size());
      std::memcpy(&dense_[element * width_], &stored_[position * width_], width_);
      return;
    }
    const Table level = levels_[depth];
    const bool is_dense = level.integer(kDimensionMetadata["format"]) == 0;
    const int64_t first =
        is_dense ? position * extents_[depth] : index_at(level, kDimensionMetadata["array_segments"], position);
    const int64_t end =
        is_dense ? first + extents_[depth] : index_at(level, kDimensionMetadata["array_segments"], position + 1);
    require(end - first <= extents_[depth]);
    for (int64_t child = first; child < end; ++child) {
      const int64_t index = is_dense ? child - first : index_at(level, kDimensionMetadata["array_indices"], child);
      require(index >= 0 && index < extents_[depth]);
      visit(depth + 1, child, element + index * steps_[depth]);
    }
  }

  Vector<Table> levels_;
  std::string_view stored_;
  size_t width_;
  Shape extents_;
  Shape steps_;
  std::string dense_;
};

}  // namespace

Tensor densified(Table sparsity, std::string_view stored, const Tensor& dense) {
  Tensor tensor = Tensor::deferred(
      dense.dtype, dense.shape, [=] { return Unpacker(sparsity, stored, dense.shape, bits(dense.dtype) / 8).run(); });
  tensor.quantization = dense.quantization;
  return tensor;
}

}  // namespace rw::tflite

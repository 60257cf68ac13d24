// What a section's keys imply: the size of its output, and its arrays in the weights file. That file has no sizes of
// its own, so the reader needs this to find the weights, and the writer to know that they will be found.
#pragma once

#include "adapters/darknet/keys.h"
#include "engine/graph/type.h"

namespace rw::darknet {

// One image's worth of a value.
struct Map {
  int64_t channels = kAnyExtent;
  int64_t height = kAnyExtent;
  int64_t width = kAnyExtent;
  bool is_flat = false;  // it is [1, channels], as a dense layer gives it

  static Map flat(int64_t size) { return {size, 1, 1, true}; }
  // Of any other rank than 2 or 4, nothing is known.
  static Map of(const Type& type);
  Shape shape() const { return is_flat ? Shape{1, channels} : Shape{1, channels, height, width}; }
  bool is_known() const { return channels >= 0 && height >= 0 && width >= 0; }
  bool has_area_of(const Map& other) const { return height == other.height && width == other.width; }
};

struct Array {
  std::string_view name;
  Shape shape;
  size_t operand = 0;        // its place among the weights of the node
  bool is_stored = true;     // `dontload` leaves it out of the file
  bool is_optional = false;  // only AlexeyAB's Darknet has it
};

struct Layout {
  Map output;
  std::vector<Array> arrays;  // in the file's order
};

// `inputs` are the layers that it reads, in the order of the node's operands. An unknown section is taken to keep the
// number of channels, and to have no weights. Throws FormatError if the keys do not fit the inputs.
Layout layout_of(const Section& section, std::span<const Map> inputs);

}  // namespace rw::darknet

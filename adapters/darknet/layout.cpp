#include "adapters/darknet/layout.h"

#include <fmt/format.h>

#include "adapters/adapter.h"

namespace rw::darknet {
namespace {

// Darknet counts in `int`, which also keeps the products here from overflowing.
int64_t checked(int64_t count) {
  if (count > INT32_MAX) throw FormatError("it is larger than Darknet can count");
  return count;
}

int64_t product(std::initializer_list<int64_t> factors) {
  int64_t result = 1;
  for (const int64_t factor : factors) result = result < 0 || factor < 0 ? kAnyExtent : checked(result * factor);
  return result;
}

int64_t sum(int64_t a, int64_t b) { return a < 0 || b < 0 ? kAnyExtent : checked(a + b); }
int64_t size_of(const Map& map) { return product({map.channels, map.height, map.width}); }

int64_t divided(int64_t count, int64_t parts, std::string_view what) {
  if (count >= 0 && count % parts != 0) {
    throw FormatError(fmt::format("its {} {} cannot be divided into {} groups", count, what, parts));
  }
  return count < 0 ? count : count / parts;
}

// `padding` is that of both sides together.
int64_t windows(int64_t extent, int64_t size, int64_t stride, int64_t padding) {
  if (extent < 0) return extent;
  const int64_t count = (extent + padding - size) / stride + 1;  // rounded toward zero, as Darknet does
  if (count < 1) throw FormatError(fmt::format("its size of {} does not fit an input of {}", size, extent));
  return checked(count);
}

class Sizer {
 public:
  Sizer(const Section& section, std::span<const Map> inputs)
      : section_(section), kind_(kind_named(section.name)), inputs_(inputs), in_(inputs[0]) {}

  Layout run() {
    const Map map = output();
    for (Array& array : arrays_) array.is_stored = array.is_stored && get("dontload") == 0;
    return {map, std::move(arrays_)};
  }

 private:
  Map output() {
    const std::string_view name = kind_.name;
    if (name == "convolutional") return convolutional();
    if (name == "connected") return connected();
    if (name == "batchnorm") return batchnorm();
    if (name == "maxpool" || name == "local_avgpool") return pool();
    if (name == "avgpool") return {in_.channels, 1, 1};
    if (name == "upsample") return get("stride") < 0 ? shrunk(-get("stride")) : enlarged(positive("stride"));
    if (name == "reorg" || name == "reorg3d") return reorg();
    if (name == "crop") return {in_.channels, positive("crop_height"), positive("crop_width")};
    if (name == "route") return route();
    if (name == "shortcut") return shortcut();
    if (name == "scale_channels" || name == "sam") return inputs_.back();
    if (name == "rnn" || name == "gru" || name == "lstm") return recurrent();
    if (name == "local") return local();
    if (name == "deconvolutional") return deconvolutional();
    return kind_.is_known() ? in_ : Map{in_.channels};
  }

  int64_t get(std::string_view key, int64_t otherwise = 0) const { return integer_in(section_, kind_, key, otherwise); }
  int64_t at_least(int64_t least, std::string_view key, int64_t otherwise) const {
    const int64_t value = get(key, otherwise);
    if (value < least) throw FormatError(fmt::format("`{}` must be at least {}, not {}", key, least, value));
    return value;
  }
  int64_t positive(std::string_view key, int64_t otherwise = 1) const { return at_least(1, key, otherwise); }
  int64_t padding(int64_t size) const { return get("pad") != 0 ? size / 2 : at_least(0, "padding", 0); }
  bool normalizes() const { return get("batch_normalize") != 0 || (kind_.name == "convolutional" && get("cbn") != 0); }
  bool stores_statistics() const { return get("dontloadscales") == 0 || kind_.name == "batchnorm"; }

  Map windowed(int64_t channels, int64_t size, int64_t padding) const {
    if (get("antialiasing") != 0) return {channels};
    const int64_t stride = positive("stride");
    return {channels, windows(in_.height, size, positive("stride_y", stride), padding),
            windows(in_.width, size, positive("stride_x", stride), padding)};
  }
  Map enlarged(int64_t by) const { return {in_.channels, product({in_.height, by}), product({in_.width, by})}; }
  Map shrunk(int64_t by) const { return {in_.channels, windows(in_.height, by, by, 0), windows(in_.width, by, by, 0)}; }

  void add_statistics(int64_t count, size_t first_operand) {
    for (const std::string_view name : {"scales", "mean", "variance"}) {
      arrays_.push_back({name, {count}, first_operand++, stores_statistics()});
    }
  }
  // The forks order the parts of these layers in their own ways, so they stay one array.
  void add_whole(int64_t count) { arrays_.push_back({"weights", {count}}); }
  int64_t biases_and_statistics(int64_t outputs) const { return product({outputs, normalizes() ? 4 : 1}); }

  Map convolutional() {
    const int64_t filters = positive("filters");
    const int64_t size = positive("size");
    const int64_t groups = positive("groups");
    if (get("numload") != 0 && get("numload") != filters) throw FormatError("`numload` is not supported");
    arrays_.push_back({"biases", {filters}, 1});
    if (normalizes()) add_statistics(filters, 2);
    const int64_t channels = divided(in_.channels, groups, "input channels");
    product({filters, channels, size, size});
    arrays_.push_back({"weights", {filters, channels, size, size}});
    return windowed(filters, size, 2 * padding(size));
  }

  Map connected() {
    const int64_t outputs = positive("output");
    product({outputs, size_of(in_)});
    arrays_ = {{"biases", {outputs}, 1}, {"weights", {outputs, size_of(in_)}}};
    if (normalizes()) add_statistics(outputs, 2);
    return Map::flat(outputs);
  }

  Map batchnorm() {
    arrays_.push_back({.name = "biases", .shape = {in_.channels}, .operand = 3, .is_optional = true});
    add_statistics(in_.channels, 0);
    return in_;
  }

  Map pool() const {
    if (get("maxpool_depth") != 0) return {positive("out_channels"), in_.height, in_.width};
    const int64_t size = positive("size", get("stride"));
    return windowed(in_.channels, size, at_least(0, "padding", size - 1));
  }

  Map reorg() const {
    if (get("extra") != 0) return Map::flat(sum(size_of(in_), positive("extra")));
    const int64_t stride = positive("stride");
    const int64_t area = product({stride, stride});
    Map map = get("reverse") != 0 ? enlarged(stride) : shrunk(stride);
    map.channels = get("reverse") != 0 ? divided(in_.channels, area, "channels") : product({in_.channels, area});
    return map;
  }

  Map route() const {
    const int64_t groups = positive("groups");
    if (at_least(0, "group_id", 0) >= groups) throw FormatError("`group_id` must be less than `groups`");
    Map map = in_;
    map.channels = 0;
    for (const Map& input : inputs_) {
      if (input.height >= 0 && map.height >= 0 && !input.has_area_of(map)) {
        throw FormatError(fmt::format("it joins a layer of height {} and width {} to one of {} and {}", map.height,
                                      map.width, input.height, input.width));
      }
      map.channels = sum(map.channels, divided(input.channels, groups, "channels"));
    }
    return map;
  }

  Map shortcut() {
    const Line* type = section_.find("weights_type");
    if (type != nullptr && type->value != "none") {
      add_whole(product({std::ssize(inputs_), type->value == "per_channel" ? in_.channels : 1}));
    }
    return in_;
  }

  // These are made of dense layers. Only AlexeyAB's `rnn` has a `hidden` of its own.
  Map recurrent() {
    const auto dense = [&](int64_t from, int64_t to) { return sum(product({from, to}), biases_and_statistics(to)); };
    const int64_t outputs = positive("output");
    const int64_t hidden = kind_.name == "rnn" ? positive("hidden", outputs) : outputs;
    const int64_t gate = sum(dense(size_of(in_), hidden), dense(hidden, hidden));
    add_whole(kind_.name == "rnn" ? sum(gate, dense(hidden, outputs)) : product({gate, kind_.name == "gru" ? 3 : 4}));
    return Map::flat(outputs);
  }

  Map local() {
    const int64_t size = positive("size");
    const Map map = windowed(positive("filters"), size, get("pad") != 0 ? size - 1 : 0);
    add_whole(product({size_of(map), sum(product({in_.channels, size, size}), 1)}));
    return map;
  }

  Map deconvolutional() {
    const int64_t filters = positive("filters");
    const int64_t size = positive("size");
    const int64_t vectors = stores_statistics() ? biases_and_statistics(filters) : filters;
    add_whole(sum(product({filters, in_.channels, size, size}), vectors));
    const auto spread = [&](int64_t extent) {
      return windows(sum(product({extent - 1, positive("stride")}), size), 2 * padding(size) + 1, 1, 0);
    };
    return {filters, spread(in_.height), spread(in_.width)};
  }

  const Section& section_;
  const Kind& kind_;
  std::span<const Map> inputs_;
  Map in_;
  std::vector<Array> arrays_;
};

}  // namespace

Map Map::of(const Type& type) {
  const auto extent = [&](size_t axis) { return checked(std::max(type.shape[axis], kAnyExtent)); };
  if (type.shape.size() == 2) return flat(extent(1));
  return type.shape.size() == 4 ? Map{extent(1), extent(2), extent(3)} : Map();
}

Layout layout_of(const Section& section, std::span<const Map> inputs) { return Sizer(section, inputs).run(); }

}  // namespace rw::darknet

#include "adapters/darknet/keys.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include <cmath>

#include "adapters/adapter.h"
#include "dsl/text.h"

namespace rw::darknet {
namespace {

using enum Key::Form;

Key stated(std::string_view name, std::string_view fallback, Key::Form form = Int) {
  return {name, fallback, form, true};
}
Key activation(std::string_view fallback) { return stated("activation", fallback, Word); }

// rules/darknet/ops.rw declares the same keys as attributes.
std::vector<Kind> make_kinds() {
  const Key normalizes{"batch_normalize", "0"};
  const Key unloaded{"dontload", "0"};
  const Key unloaded_scales{"dontloadscales", "0"};
  const std::vector<Key> window = {stated("size", ""), stated("stride", "1"), {"padding"}, {"stride_x"}, {"stride_y"}};
  std::vector<Key> maxpool = window;
  maxpool.insert(maxpool.end(), {{"maxpool_depth", "0"}, {"out_channels", "1"}, {"antialiasing", "0"}});
  const std::vector<Key> reorg = {stated("stride", "1"), {"reverse", "0"}, {"flatten", "0"}, {"extra", "0"}};
  const std::vector<Key> gated = {stated("output", "1"), normalizes, {"tanh", "0"}, unloaded};
  const std::vector<Key> yolo = {{"mask", "", Ints}, {"anchors", "", Reals},   stated("classes", "20"),
                                 stated("num", "1"), {"scale_x_y", "1", Real}, {"new_coords", "0"}};
  return {
      {"convolutional",
       "conv",
       {normalizes,
        stated("filters", "1"),
        stated("size", "1"),
        stated("stride", "1"),
        {"pad", "0"},
        {"padding", "0"},
        {"groups", "1"},
        {"dilation", "1"},
        {"stride_x"},
        {"stride_y"},
        {"antialiasing", "0"},
        {"binary", "0"},
        {"xnor", "0"},
        {"coordconv", "0"},
        unloaded,
        unloaded_scales,
        activation("logistic")}},
      {"connected", "conn", {normalizes, stated("output", "1"), unloaded, unloaded_scales, activation("logistic")}},
      {"batchnorm", "", {unloaded}},
      {"maxpool", "max", maxpool},
      {"local_avgpool", "local_avg", window},
      {"avgpool", "avg"},
      {"upsample", "", {stated("stride", "2"), {"scale", "1", Real}}},
      {"reorg", "", reorg},
      {"reorg3d", "", reorg},
      {"crop", "", {stated("crop_height", "1"), stated("crop_width", "1"), {"noadjust", "0"}}},
      {"route", "", {{"groups", "1"}, {"group_id", "0"}}, "layers"},
      {"shortcut",
       "",
       {{"alpha", "1", Real},
        {"beta", "1", Real},
        {"weights_type", "none", Word},
        {"weights_normalization", "none", Word},
        unloaded,
        activation("linear")},
       "from"},
      {"scale_channels", "", {{"scale_wh", "0"}, {"activation", "linear", Word}}, "from"},
      {"sam", "", {{"activation", "linear", Word}}, "from"},
      {"activation", "", {activation("linear")}},
      {"logistic"},
      {"l2norm"},
      {"normalization",
       "lrn",
       {{"size", "5"}, {"alpha", "0.0001", Real}, {"beta", "0.75", Real}, {"kappa", "1", Real}}},
      {"softmax", "soft", {{"groups", "1"}, {"temperature", "1", Real}, {"spatial", "0"}, {"tree", "", Word}}},
      {"dropout"},
      {"cost"},
      {"empty", "silence"},
      {"yolo", "", yolo, "embedding_layer"},
      {"Gaussian_yolo", "", yolo},
      {"region",
       "",
       {{"anchors", "", Reals},
        stated("classes", "20"),
        stated("num", "1"),
        {"coords", "4"},
        {"softmax", "0"},
        {"tree", "", Word}}},
      {"detection",
       "",
       {stated("classes", "1"), stated("num", "1"), {"coords", "1"}, {"side", "7"}, {"softmax", "0"}, {"sqrt", "0"}}},
      {"rnn",
       "",
       {stated("output", "1"),
        {"hidden"},
        normalizes,
        {"logistic", "0"},
        {"shortcut", "0"},
        unloaded,
        activation("logistic")}},
      {"gru", "", gated},
      {"lstm", "", gated},
      {"local",
       "",
       {stated("filters", "1"),
        stated("size", "1"),
        stated("stride", "1"),
        {"pad", "0"},
        unloaded,
        activation("logistic")}},
      {"deconvolutional",
       "deconv",
       {normalizes,
        stated("filters", "1"),
        stated("size", "1"),
        stated("stride", "1"),
        {"pad", "0"},
        {"padding", "0"},
        unloaded,
        activation("logistic")}},
  };
}

const std::vector<Kind>& kinds() {
  static const std::vector<Kind> kKinds = make_kinds();
  return kKinds;
}

bool differs_in_case(std::string_view given, std::string_view known) {
  return given != known && absl::EqualsIgnoreCase({given.data(), given.size()}, {known.data(), known.size()});
}

[[noreturn]] void reject(const Line& line, std::string_view wanted) {
  throw FormatError(fmt::format("`{}`{} must be {}, not {}", printable(line.key),
                                line.number == 0 ? "" : fmt::format(" in line {}", line.number), wanted,
                                quote(line.value)));
}

std::optional<double> number_in(absl::string_view text) {
  double number = 0;
  return absl::SimpleAtod(text, &number) && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

bool is_int32(double number) { return number == std::trunc(number) && std::abs(number) <= INT32_MAX; }

Datum number_of(const Line& line, absl::string_view text, bool is_whole, std::string_view wanted) {
  const std::optional<double> number = number_in(text);
  if (!number || (is_whole && !is_int32(*number))) reject(line, wanted);
  return is_whole ? Datum::of_int(static_cast<int64_t>(*number)) : Datum::of_single(static_cast<float>(*number));
}

Datum whole_number_of(const Line& line) { return number_of(line, line.value, true, "a whole number of 32 bits"); }

}  // namespace

const Key* Kind::find(std::string_view key) const {
  const auto found = std::ranges::find(keys, key, &Key::name);
  return found == keys.end() ? nullptr : &*found;
}

const Kind& kind_named(std::string_view section) {
  static const Kind kUnknown;
  const auto found = std::ranges::find_if(
      kinds(), [&](const Kind& kind) { return kind.name == section || (!section.empty() && kind.alias == section); });
  return found == kinds().end() ? kUnknown : *found;
}

const Kind& net_kind() {
  static const Kind kNet{"net", "network", {{"width"}, {"height"}, {"channels"}, {"inputs"}}};
  return kNet;
}

std::string_view index_key_of(const Section& section) {
  if (const Kind& kind = kind_named(section.name); kind.is_known()) return kind.index_key;
  for (const std::string_view key : {"layers", "yolo_layer"}) {
    if (section.find(key) != nullptr) return key;
  }
  return "from";
}

void require_exact_case(const Section& section, const Kind& kind) {
  const auto require = [](const Line& line, std::string_view given, std::string_view known) {
    if (!differs_in_case(given, known)) return;
    throw FormatError(fmt::format("Darknet does not know `{}` in line {}; write `{}`", printable(given), line.number,
                                  printable(known)));
  };
  for (const Kind& other : kind.is_known() ? std::span<const Kind>() : kinds()) {
    require(section.header, section.name, other.name);
    require(section.header, section.name, other.alias);
  }
  for (const Line& line : section.lines) {
    for (const Key& key : kind.keys) require(line, line.key, key.name);
    require(line, line.key, kind.index_key);
    if (line.key == "activation") require(line, line.value, absl::AsciiStrToLower(line.value));
  }
}

Datum value_of(const Line& line, const Kind& kind, Arena& arena) {
  const Key* key = kind.find(line.key);
  const std::optional<double> number = key == nullptr ? number_in(line.value) : std::nullopt;
  const Key::Form form = key != nullptr ? key->form : !number ? Word : is_int32(*number) ? Int : Real;
  if (form == Word) return Datum::of(arena.text(line.value));
  if (form == Int) return whole_number_of(line);
  if (form == Real) return number_of(line, line.value, false, "a number");
  const std::vector<absl::string_view> items = absl::StrSplit(line.value, ',', absl::SkipEmpty());
  return arena.list_of(items, [&](absl::string_view item) {
    return number_of(line, item, form == Ints, form == Ints ? "a list of whole numbers" : "a list of numbers");
  });
}

std::vector<int64_t> indices_in(const Line& line) {
  std::vector<int64_t> indices;
  for (const absl::string_view item : absl::StrSplit(line.value, ',')) {
    indices.push_back(number_of(line, item, true, "indices of layers, with commas between them").integer);
  }
  return indices;
}

int64_t integer_in(const Section& section, const Kind& kind, std::string_view key, int64_t otherwise) {
  if (const Line* line = section.find(key)) return whole_number_of(*line).integer;
  const Key* known = kind.find(key);
  return known == nullptr || known->fallback.empty() ? otherwise : std::stoll(std::string(known->fallback));
}

std::optional<std::string> spelling_of(const Datum& value) {
  if (value.is(Datum::Kind::Float)) return fmt::format("{}", static_cast<float>(value.real));
  if (value.is_number()) return std::to_string(value.integer);
  if (value.is(Datum::Kind::String)) {
    const auto is_plain = [](char c) { return !absl::ascii_iscntrl(c) && c != ' ' && c != '#' && c != ';'; };
    if (value.size > 0 && std::ranges::all_of(value.text(), is_plain)) return std::string(value.text());
  }
  if (!value.is(Datum::Kind::List) || value.size == 0) return std::nullopt;
  std::vector<std::string> items;
  for (const Datum& item : value.list()) {
    if (!item.is_number()) return std::nullopt;
    items.push_back(*spelling_of(item));
  }
  return fmt::to_string(fmt::join(items, ","));
}

}  // namespace rw::darknet

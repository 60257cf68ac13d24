#include "adapters/mxnet/attributes.h"

#include <absl/strings/ascii.h>
#include <fmt/ranges.h>

#include <charconv>

#include "adapters/adapter.h"

namespace rw::mxnet {
namespace {

using Kind = Datum::Kind;

struct ElementType {
  DType dtype;
  std::string_view name;
};
// By code
constexpr auto kElementTypes = std::to_array<ElementType>({
    {DType::F32, "float32"},
    {DType::F64, "float64"},
    {DType::F16, "float16"},
    {DType::U8, "uint8"},
    {DType::I32, "int32"},
    {DType::I8, "int8"},
    {DType::I64, "int64"},
    {DType::Bool, "bool"},
    {DType::I16, "int16"},
    {DType::U16, "uint16"},
    {DType::U32, "uint32"},
    {DType::U64, "uint64"},
    {DType::BF16, "bfloat16"},
});

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && absl::ascii_isspace(text.front())) text.remove_prefix(1);
  while (!text.empty() && absl::ascii_isspace(text.back())) text.remove_suffix(1);
  return text;
}

// Python 2 prints `3L`, and C++ programs write `0.5f`.
template <typename Number>
std::optional<Number> number_in(std::string_view text, std::string_view suffix) {
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string_view rest(end, text.end());
  return error == std::errc() && (rest.empty() || rest == suffix) ? std::optional(number) : std::nullopt;
}

// None, a boolean, a number, or a tuple of these.
std::optional<Datum> literal_in(std::string_view text, Arena& arena, int depth = 0) {
  constexpr int kDeepest = 8;
  text = trimmed(text);
  if (!(text.starts_with('(') && text.ends_with(')')) && !(text.starts_with('[') && text.ends_with(']'))) {
    if (const auto integer = number_in<int64_t>(text, "L")) return Datum::of_int(*integer);
    if (const auto real = number_in<double>(text, "f")) return Datum::of_real(*real);
    if (text == "None") return Datum::none();
    const std::string word = absl::AsciiStrToLower(std::string(text.substr(0, 6)));
    return word == "true" || word == "false" ? std::optional(Datum::of_bool(word == "true")) : std::nullopt;
  }
  absl::InlinedVector<Datum, 8> items;
  for (std::string_view rest = trimmed(text.substr(1, text.size() - 2)); !rest.empty();) {
    size_t end = 0;
    for (int open = 0; end < rest.size() && (open > 0 || rest[end] != ','); ++end) {
      open += rest[end] == '(' || rest[end] == '[' ? 1 : rest[end] == ')' || rest[end] == ']' ? -1 : 0;
    }
    const auto item = depth < kDeepest ? literal_in(rest.substr(0, end), arena, depth + 1) : std::nullopt;
    if (!item) return std::nullopt;
    items.push_back(*item);
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return arena.list({items.data(), items.size()});
}

// Only the items of a tuple are converted, so a caller makes one of a bare number.
std::optional<Datum> converted(TextKind kind, const Datum& value) {
  if (value.is_none() || kind == TextKind::Any) return value;
  if (!value.is_number()) return std::nullopt;
  switch (kind) {
    case TextKind::Float:
    case TextKind::Floats: return Datum::of_single(static_cast<float>(value.number()));
    case TextKind::Double: return Datum::of_real(value.number());
    case TextKind::Bool:
      return value.number() == 0 || value.number() == 1 ? std::optional(Datum::of_bool(value.number() == 1))
                                                        : std::nullopt;
    default: return value.is(Kind::Float) ? std::nullopt : std::optional(Datum::of_int(value.integer));
  }
}

bool is_tuple(TextKind kind) { return kind == TextKind::Ints || kind == TextKind::Floats; }

std::string real_text(auto number) {
  std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string python_text(TextKind kind, const Datum& given) {
  if (given.is(Kind::List)) {
    std::vector<std::string> items;
    for (const Datum& item : given.list()) items.push_back(python_text(kind, item));
    return fmt::format("({}{})", fmt::join(items, ", "), items.size() == 1 ? "," : "");
  }
  const Datum value = converted(kind, given).value_or(given);
  switch (value.kind) {
    case Kind::None: return "None";
    case Kind::Bool: return value.is_true() ? "True" : "False";
    case Kind::Int: return std::to_string(value.integer);
    case Kind::Float:
      return value.has(Datum::kSingle) ? real_text(static_cast<float>(value.real)) : real_text(value.real);
    case Kind::String: return std::string(value.text());
    case Kind::DType: return std::string(kElementTypes[code_of(value.dtype())].name);
    default: throw FormatError("an attribute holds only numbers, strings, element types and lists");
  }
}

}  // namespace

std::optional<Datum> parse_attribute(TextKind kind, std::string_view text, Arena& arena) {
  if (kind == TextKind::String || kind == TextKind::DType) {
    if (text == "None") return Datum::none();
    if (kind == TextKind::String) return Datum::of(text);
    const auto* found = std::ranges::find(kElementTypes, text, &ElementType::name);
    return found == kElementTypes.end() ? std::nullopt : std::optional(Datum::of(found->dtype));
  }
  const std::optional<Datum> value = literal_in(text, arena);
  if (!value) return kind == TextKind::Any ? std::optional(Datum::of(text)) : std::nullopt;
  if (!is_tuple(kind) || value->is_none()) return converted(kind, *value);
  bool fits = true;
  const Datum list = arena.list_of(value->is(Kind::List) ? value->list() : std::span(&*value, 1), [&](Datum item) {
    fits = fits && converted(kind, item);
    return converted(kind, item).value_or(item);
  });
  return fits ? std::optional(list) : std::nullopt;
}

std::string attribute_text(TextKind kind, const Datum& value) {
  return python_text(kind, is_tuple(kind) && value.is_number() ? Datum::of(std::span(&value, 1)) : value);
}

std::string_view description(TextKind kind) {
  switch (kind) {
    case TextKind::Bool: return "True or False";
    case TextKind::Int: return "an integer";
    case TextKind::Ints: return "a tuple of integers";
    case TextKind::Floats: return "a tuple of numbers";
    case TextKind::DType: return "an element type such as float32";
    default: return "a number";
  }
}

std::string note_name(std::string_view name) {
  // Old files have these bare, also after an operand's name.
  constexpr auto kOldNotes =
      std::to_array<std::string_view>({"lr_mult", "wd_mult", "ctx_group", "force_mirroring", "mirror_stage"});
  if (name.size() > 4 && name.starts_with("__") && name.ends_with("__")) return std::string(name);
  const bool is_old = std::ranges::any_of(kOldNotes, [&](std::string_view note) { return name.ends_with(note); });
  return is_old ? fmt::format("__{}__", name) : "";
}

DType dtype_of_code(int64_t code) {
  return code >= 0 && code < std::ssize(kElementTypes) ? kElementTypes[code].dtype : DType::Unknown;
}

int32_t code_of(DType dtype) {
  const auto* found = std::ranges::find(kElementTypes, dtype, &ElementType::dtype);
  if (found == kElementTypes.end()) throw FormatError(fmt::format("MXNet has no element type {}", name_of(dtype)));
  return static_cast<int32_t>(found - kElementTypes.begin());
}

}  // namespace rw::mxnet

#include "adapters/kaldi/stream.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/io/mapped_pages.h"
#include "engine/tensor/elements.h"

namespace rw::kaldi {
namespace {

using Kind = Datum::Kind;

constexpr size_t kLongestShown = 40;

bool is_blank(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }

// Calls `visit` with each number of a vector or a matrix, and with an empty text after each row.
void for_each_number(std::string_view text, auto visit) {
  size_t start = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    const char c = i < text.size() ? text[i] : '\n';
    if (!is_blank(c) && c != ';') continue;
    if (i > start) visit(text.substr(start, i - start));
    if (c != ' ' && c != '\t') visit(std::string_view());
    start = i + 1;
  }
}

Shape shape_of(std::string_view text, Item item) {
  int64_t rows = 0;
  int64_t count = 0;
  int64_t in_row = 0;
  for_each_number(text, [&](std::string_view number) {
    if (!number.empty() || in_row == 0) {
      in_row += number.empty() ? 0 : 1;
      return;
    }
    if (item == Item::Matrix && rows > 0 && in_row != count / rows) {
      throw FormatError(fmt::format("row {} of a matrix has {}, and the first has {}", rows + 1,
                                    counted(in_row, "number"), count / rows));
    }
    ++rows;
    count += std::exchange(in_row, 0);
  });
  return item == Item::Vector ? Shape{count} : Shape{rows, rows == 0 ? 0 : count / rows};
}

int32_t narrowed(const Datum& number) {
  if (!number.is(Kind::Int) || number.integer != static_cast<int32_t>(number.integer)) {
    throw FormatError("must hold 32-bit integers");
  }
  return static_cast<int32_t>(number.integer);
}

std::span<const Datum> items_of(const Datum& list, std::optional<size_t> count = {}) {
  if (!list.is(Kind::List)) throw FormatError("must be a list");
  if (count && list.size != *count) throw FormatError("must hold pairs");
  return list.list();
}

}  // namespace

std::optional<int32_t> integer_in(std::string_view text) {
  int32_t number = 0;
  return absl::SimpleAtoi({text.data(), text.size()}, &number) ? std::optional(number) : std::nullopt;
}

std::optional<float> real_in(std::string_view text) {
  float number = 0;
  return absl::SimpleAtof({text.data(), text.size()}, &number) ? std::optional(number) : std::nullopt;
}

// No binary item starts with a blank either.
void Cursor::skip_blanks() { rest.remove_prefix(std::min(rest.find_first_not_of(kBlanks), rest.size())); }

std::string_view Cursor::peek() {
  skip_blanks();
  return {rest.begin(), std::ranges::find_if(rest, is_blank)};
}

void Cursor::fail(std::string_view expected) {
  const std::string_view found = peek();
  if (found.size() == rest.size()) throw FormatError(fmt::format("the file is cut short before {}", expected));
  throw FormatError(fmt::format("expected {}, not {}", expected, quote(found.substr(0, kLongestShown))));
}

std::string_view Cursor::token() {
  const std::string_view found = peek();
  if (found.empty()) fail("a word");
  rest.remove_prefix(std::min(found.size() + 1, rest.size()));
  return found;
}

bool Cursor::accept(std::string_view expected) { return peek() == expected && !token().empty(); }

void Cursor::expect(std::string_view expected) {
  if (!accept(expected)) fail(expected);
}

std::string_view Cursor::since(std::string_view start) {
  skip_blanks();
  return start.substr(0, start.size() - rest.size());
}

std::string_view Cursor::take(size_t count) {
  if (count > rest.size()) throw FormatError("the file is cut short");
  note_read(rest.substr(0, 1));
  note_read(rest.substr(count, 1));
  return std::exchange(rest, rest.substr(count)).substr(0, count);
}

template <typename Number>
Number Cursor::raw() {
  return load<Number>(take(sizeof(Number)).data());
}

// A number needs no blank before what follows it.
std::string_view Cursor::word() {
  const std::string_view found = peek();
  return found.substr(0, found.find_first_of("<["));
}

int32_t Cursor::integer() {
  if (is_binary) {
    if (!rest.starts_with(sizeof(int32_t))) fail("an integer");
    take(1);
    return raw<int32_t>();
  }
  const std::optional<int32_t> number = integer_in(word());
  if (!number) fail("an integer");
  take(word().size());
  return *number;
}

Datum Cursor::real() {
  if (is_binary) {
    if (!rest.starts_with(sizeof(float)) && !rest.starts_with(sizeof(double))) fail("a number");
    return take(1)[0] == sizeof(float) ? Datum::of_single(raw<float>()) : Datum::of_real(raw<double>());
  }
  const std::optional<float> number = real_in(word());
  if (!number) fail("a number");
  take(word().size());
  return Datum::of_single(*number);
}

std::string_view Cursor::bracketed() {
  if (!peek().starts_with('[')) fail("`[`");
  const std::string_view text = rest.substr(1, rest.find(']') - 1);
  if (text.find('<') != std::string_view::npos) throw FormatError("a `]` is missing");
  take(text.size() + 2);
  return text;
}

std::vector<int32_t> Cursor::integers(size_t group) {
  std::vector<int32_t> numbers;
  if (is_binary) {
    Cursor items(take(static_cast<uint32_t>(integer()) * group * sizeof(int32_t)), true);
    while (!items.rest.empty()) numbers.push_back(items.raw<int32_t>());
    return numbers;
  }
  for (const auto text : absl::StrSplit(std::string(bracketed()), absl::ByAnyChar(" \t\r\n,"), absl::SkipEmpty())) {
    const std::optional<int32_t> number = integer_in({text.data(), text.size()});
    if (!number) throw FormatError(fmt::format("{} is no integer", quote(std::string(text.substr(0, kLongestShown)))));
    numbers.push_back(*number);
  }
  if (numbers.size() % group != 0) throw FormatError("a pair of integers is incomplete");
  return numbers;
}

Datum Cursor::item(Item item, Arena& arena) {
  switch (item) {
    case Item::Real: return real();
    case Item::Word: return Datum::of(token());
    case Item::Flag: return Datum::of_bool(true);
    case Item::TwoIntegers: return arena.list(std::array{Datum::of_int(integer()), Datum::of_int(integer())});
    case Item::TwoReals: return arena.list(std::array{real(), real()});
    case Item::Integers: return arena.list_of(integers(1), Datum::of_int);
    case Item::Pairs: {
      const Datum flat = arena.list_of(integers(2), Datum::of_int);
      const std::span<Datum> pairs = arena.array<Datum>(flat.size / 2);
      for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = Datum::of(flat.list().subspan(2 * i, 2));
      return Datum::of(pairs);
    }
    case Item::Bool:
      if (!peek().starts_with('T') && !peek().starts_with('F')) fail("T or F");
      return Datum::of_bool(take(1) == "T");
    default: return Datum::of_int(integer());
  }
}

Tensor Cursor::binary_tensor(Item item) {
  const bool is_vector = item == Item::Vector;
  const bool is_double = accept(is_vector ? "DV" : "DM");
  if (!is_double && !accept(is_vector ? "FV" : "FM")) fail(is_vector ? "a vector" : "a matrix");
  const Shape shape = is_vector ? Shape{integer()} : Shape{integer(), integer()};
  if (std::ranges::min(shape) < 0) throw FormatError("a size is negative");
  const DType dtype = is_double ? DType::F64 : DType::F32;
  const auto count = static_cast<size_t>(shape[0] * (is_vector ? 1 : shape[1]));
  const Tensor stored = Tensor::viewing(dtype, shape, take(std::min(count, rest.size() + 1) * bits(dtype) / 8));
  return is_double ? cast(stored, DType::F32) : stored;
}

Tensor Cursor::tensor(Item item, std::string_view owner) {
  if (item == Item::Integers) {
    const std::vector<int32_t> numbers = integers(1);
    return tensor_of(DType::I32, {std::ssize(numbers)}, std::vector<int64_t>(numbers.begin(), numbers.end()));
  }
  if (is_binary) return binary_tensor(item);
  const std::string_view text = bracketed();
  return Tensor::deferred(DType::F32, shape_of(text, item), [text, owner] {
    std::string bytes;
    for_each_number(text, [&](std::string_view word) {
      if (word.empty()) return;
      const std::optional<float> number = real_in(word);
      if (!number) {
        throw Error(fmt::format("the component {} holds {}, which is no number", quote(owner),
                                quote(word.substr(0, kLongestShown))));
      }
      bytes += raw_bytes(*number);
    });
    return bytes;
  });
}

void Encoder::token(std::string_view token) {
  out.write(token);
  out.write(" ");
}

void Encoder::end_line() {
  if (!is_binary) out.write("\n");
}

void Encoder::copy(const InputFile& file, std::string_view bytes) {
  out.copy(file, bytes);
  if (!is_binary && !bytes.empty() && !is_blank(bytes.back())) end_line();
}

void Encoder::integer(int64_t number) {
  const int32_t narrow = narrowed(Datum::of_int(number));
  if (!is_binary) return token(std::to_string(narrow));
  raw(char{sizeof(narrow)});
  raw(narrow);
}

void Encoder::real(const Datum& number) {
  if (!number.is_number()) throw FormatError("must be a number");
  const auto single = static_cast<float>(number.number());
  if (!is_binary) return token(fmt::format("{}", single));
  raw(char{sizeof(single)});
  raw(single);
}

void Encoder::integers(std::span<const int32_t> numbers, size_t group) {
  is_binary ? integer(static_cast<int64_t>(numbers.size() / group)) : token("[");
  for (size_t i = 0; i < numbers.size(); ++i) {
    is_binary ? raw(numbers[i]) : out.write(fmt::format("{}{}", numbers[i], (i + 1) % group == 0 ? ' ' : ','));
  }
  if (!is_binary) out.write("]\n");
}

// The shortest text of each number that reads back as the same.
void Encoder::tensor(const Tensor& tensor) {
  const Tensor floats = tensor.dtype == DType::F32 ? tensor : cast(tensor, DType::F32);
  if (is_binary) {
    token(tensor.rank() == 1 ? "FV" : "FM");
    for (const int64_t extent : tensor.shape) integer(extent);
    return floats.write([&](std::string_view bytes) { out.write(bytes); });
  }
  const Bytes bytes = floats.bytes_to_read();
  token(" [");
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (tensor.rank() == 2 && i % tensor.shape[1] == 0) out.write("\n  ");
    token(fmt::format("{}", load<float>(&bytes.view[i * sizeof(float)])));
  }
  out.write("]\n");
}

void Encoder::item(Item item, const Datum& datum) {
  std::vector<int32_t> numbers;
  switch (item) {
    case Item::Real: return real(datum);
    case Item::Flag: return;
    case Item::Word:
      if (!datum.is(Kind::String)) throw FormatError("must be a string");
      return token(datum.text());
    case Item::Bool:
      if (!datum.is(Kind::Bool)) throw FormatError("must be true or false");
      out.write(datum.is_true() ? "T" : "F");
      return out.write(is_binary ? "" : " ");
    case Item::TwoIntegers:
    case Item::TwoReals:
      for (const Datum& number : items_of(datum, 2)) item == Item::TwoReals ? real(number) : integer(narrowed(number));
      return;
    case Item::Integers:
      if (datum.is(Kind::Tensor)) {
        for (const int64_t number : elements<int64_t>(*datum.tensor)) {
          numbers.push_back(narrowed(Datum::of_int(number)));
        }
      } else {
        std::ranges::transform(items_of(datum), std::back_inserter(numbers), narrowed);
      }
      return integers(numbers, 1);
    case Item::Pairs:
      for (const Datum& pair : items_of(datum)) {
        std::ranges::transform(items_of(pair, 2), std::back_inserter(numbers), narrowed);
      }
      return integers(numbers, 2);
    case Item::Vector:
    case Item::Matrix:
      if (!datum.is(Kind::Tensor) || datum.tensor->rank() != (item == Item::Vector ? 1 : 2)) {
        throw FormatError(item == Item::Vector ? "must be a vector" : "must be a matrix");
      }
      return tensor(*datum.tensor);
    default: return integer(narrowed(datum));
  }
}

}  // namespace rw::kaldi

// The items that Kaldi's files are made of, which are the same in text and in binary.
#pragma once

#include "adapters/adapter.h"
#include "adapters/bytes.h"

namespace rw::kaldi {

constexpr std::string_view kBinaryMark{"\0B", 2};
constexpr std::string_view kBlanks = " \t\r\n";

// What a field holds, by the letter that stands for it in the table of components.
enum class Item : char {
  Integer = 'i',
  Real = 'f',
  Bool = 'b',
  Word = 's',
  Flag = '-',  // nothing: its tag says it all
  TwoIntegers = '2',
  TwoReals = 'F',
  Integers = 'I',
  Pairs = 'P',
  Vector = 'V',
  Matrix = 'M',
  InputWidth = '<',  // these two are integers that restate types
  OutputWidth = '>',
  Parts = '*',  // a count, and as many components
};

std::optional<int32_t> integer_in(std::string_view text);
std::optional<float> real_in(std::string_view text);

// All members throw FormatError if the item is not there.
class Cursor {
 public:
  Cursor(std::string_view bytes, bool is_binary) : rest(bytes), is_binary(is_binary) {}

  void skip_blanks();
  // The next token; empty at the end.
  std::string_view peek();
  std::string_view token();
  bool accept(std::string_view expected);
  void expect(std::string_view expected);
  int32_t integer();
  // Anything but a vector or a matrix.
  Datum item(Item item, Arena& arena);
  // Text is only parsed when the tensor is read, and a bad number is then blamed on `owner`.
  Tensor tensor(Item item, std::string_view owner);
  // From `start`, an earlier `rest`, up to the next item.
  std::string_view since(std::string_view start);
  [[noreturn]] void fail(std::string_view expected);

  std::string_view rest;
  bool is_binary;

 private:
  std::string_view take(size_t count);
  template <typename Number>
  Number raw();
  std::string_view word();
  std::string_view bracketed();
  Datum real();
  std::vector<int32_t> integers(size_t group);
  Tensor binary_tensor(Item item);
};

class Encoder {
 public:
  Encoder(OutputFile& out, bool is_binary) : out(out), is_binary(is_binary) {}

  void token(std::string_view token);
  void end_line();
  void integer(int64_t number);
  // Throws FormatError if the datum is no such item. A vector or a matrix is a Tensor.
  void item(Item item, const Datum& datum);
  // Bytes in the same encoding.
  void copy(const InputFile& file, std::string_view bytes);

  OutputFile& out;
  bool is_binary;

 private:
  void raw(auto number) { out.write(raw_bytes(number)); }
  void real(const Datum& number);
  void integers(std::span<const int32_t> numbers, size_t group);
  void tensor(const Tensor& tensor);
};

}  // namespace rw::kaldi

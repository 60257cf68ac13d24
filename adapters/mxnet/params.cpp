#include "adapters/mxnet/params.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "adapters/adapter.h"
#include "adapters/bytes.h"
#include "adapters/companions.h"
#include "adapters/mxnet/attributes.h"
#include "dsl/limits.h"
#include "engine/io/mapped_pages.h"
#include "engine/tensor/elements.h"

namespace rw::mxnet {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kListMagic = 0x112;
constexpr std::string_view kSymbolEnding = "-symbol";
constexpr std::string_view kExtension = ".params";
enum Layout : int32_t { kDense, kRows, kCompressedRows };

struct EarlyEnd : std::exception {};

// `places` holds the stored rows, or else where each row starts and the column of each element.
Tensor densified(Shape shape, const Tensor& data, const std::vector<Tensor>& places) {
  return Tensor::deferred(data.dtype, shape, [=] {
    const int64_t count = element_count(shape);
    if (count > limits::kConstantElements) throw Undefined("a sparse array is too large to be made dense");
    std::string dense(byte_count(data.dtype, count), '\0');
    const std::string_view stored = data.bytes().view;
    const auto width = static_cast<int64_t>(byte_count(data.dtype, count / std::max<int64_t>(shape[0], 1)));
    const auto put = [&](int64_t row, int64_t column, int64_t size, int64_t item) {
      if (row < 0 || row >= shape[0] || column < 0 || column >= width / size || item >= std::ssize(stored) / size) {
        throw Undefined("the indices of a sparse array are out of range");
      }
      stored.copy(&dense[row * width + column * size], size, item * size);
    };
    const std::vector<int64_t> rows = elements<int64_t>(places[0]);
    const std::vector<int64_t> columns = elements<int64_t>(places.back());
    size_t row = 0;
    for (int64_t item = 0; item < std::ssize(columns) && width > 0; ++item) {
      while (places.size() > 1 && row + 1 < rows.size() && rows[row + 1] <= item) ++row;
      places.size() == 1 ? put(rows[item], 0, width, item) : put(row, columns[item], bits(data.dtype) / 8, item);
    }
    return dense;
  });
}

class ParamsReader {
 public:
  explicit ParamsReader(const InputFile& file) : file_(file), rest_(file.bytes()) {}

  Params read() && {
    if (!rest_.starts_with(std::string_view("\x12\x01\0\0\0\0\0\0", std::min<size_t>(rest_.size(), 8)))) {
      throw FormatError("it does not start as a .params file");
    }
    try {
      params_.end = Params::End::InArrays;
      take(2 * sizeof(uint64_t));
      params_.stated_count = number<uint64_t>();
      while (params_.arrays.size() < params_.stated_count) read_array();
      params_.end = Params::End::InNames;
      if (number<uint64_t>() != params_.stated_count) throw FormatError("its arrays have no names");
      for (Array& array : params_.arrays) array.key = take(number<uint64_t>());
      params_.end = Params::End::Whole;
    } catch (const EarlyEnd&) {
      return std::move(params_);
    } catch (const Undefined& cause) {
      throw FormatError(fmt::format("array {} is damaged: {}", params_.arrays.size() + 1, cause.what()));
    }
    return std::move(params_);
  }

 private:
  std::string_view take(uint64_t size) {
    if (size > rest_.size()) throw EarlyEnd();
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  template <typename Number>
  Number number() {
    note_read(rest_.substr(0, sizeof(Number)));
    return load<Number>(take(sizeof(Number)).data());
  }

  template <typename Extent>
  Shape shape(int64_t rank) {
    if (rank > static_cast<int64_t>(limits::kRank)) throw Undefined(fmt::format("its rank is {}", rank));
    Shape extents;
    while (std::ssize(extents) < rank) extents.push_back(number<Extent>());
    return extents;
  }

  DType dtype() {
    const auto code = number<int32_t>();
    if (dtype_of_code(code) == DType::Unknown) throw Undefined(fmt::format("no element type has the code {}", code));
    return dtype_of_code(code);
  }

  Tensor elements_of(DType type, const Shape& extents) {
    return Tensor::viewing(type, extents, take(byte_count(type, element_count(extents))));
  }

  void read_array() {
    const char* start = rest_.data();
    Array array{.file = &file_};
    const auto word = number<uint32_t>();
    const auto form = word < static_cast<uint32_t>(ArrayForm::V1) ? ArrayForm::Oldest : ArrayForm{word};
    const int32_t layout = form >= ArrayForm::V2 ? number<int32_t>() : kDense;
    if (form > ArrayForm::NumPy || layout < -1 || layout > kCompressedRows) throw Undefined("it is of no known form");
    if (params_.arrays.empty()) params_.form = form;
    array.is_sparse = layout > kDense;
    const Shape stored_shape = array.is_sparse ? shape<int64_t>(number<int32_t>()) : Shape();
    const int64_t rank = form == ArrayForm::Oldest ? int64_t{word} : number<int32_t>();
    const Shape whole = form == ArrayForm::Oldest ? shape<uint32_t>(rank) : shape<int64_t>(rank);
    params_.broken_shape = whole;
    if (form == ArrayForm::NumPy ? rank >= 0 && std::ranges::count(whole, -1) == 0 : rank > 0) {
      take(2 * sizeof(int32_t));  // the device
      const DType type = dtype();
      array.tensor = array.is_sparse ? sparse(type, whole, stored_shape, layout) : elements_of(type, whole);
    }
    params_.broken_shape.reset();
    array.record = {start, rest_.data()};
    params_.arrays.push_back(std::move(array));
  }

  Tensor sparse(DType type, const Shape& whole, const Shape& stored_shape, size_t index_count) {
    if (whole.empty() || element_count(whole) < 0) throw Undefined("it is sparse, but has no rows");
    std::vector<Tensor> places(index_count);
    for (Tensor& header : places) {
      header.dtype = dtype();
      header.shape = shape<int64_t>(number<int32_t>());
    }
    const Tensor data = elements_of(type, stored_shape);
    for (Tensor& indices : places) indices = elements_of(indices.dtype, indices.shape);
    return densified(whole, data, places);
  }

  const InputFile& file_;
  std::string_view rest_;
  Params params_;
};

void put(OutputFile& out, auto number) { out.write(raw_bytes(number)); }

void write_tensor(const Tensor& tensor, ArrayForm form, OutputFile& out) {
  Shape shape = tensor.shape;
  if (shape.empty() && form != ArrayForm::NumPy) shape.push_back(1);
  if (form != ArrayForm::Oldest) put(out, form);
  if (form >= ArrayForm::V2) put(out, kDense);
  put(out, static_cast<int32_t>(shape.size()));
  for (const int64_t extent : shape) {
    form == ArrayForm::Oldest ? put(out, static_cast<uint32_t>(extent)) : put(out, extent);
  }
  put(out, std::array<int32_t, 3>{/*the CPU*/ 1, 0, code_of(tensor.dtype)});
  tensor.write([&](std::string_view bytes) { out.write(bytes); });
}

// The digits of `NAME-0012.params`
std::string epoch_of(const fs::path& params) {
  const std::string stem = params.stem().string();
  const size_t dash = stem.rfind('-');
  const std::string digits = dash == std::string::npos ? "" : stem.substr(dash + 1);
  return std::ranges::all_of(digits, absl::ascii_isdigit) ? digits : "";
}

// What `mxnet.model.load_checkpoint` calls the prefix.
std::string prefix_of(const fs::path& symbol) {
  const std::string stem = symbol.stem().string();
  return stem.substr(0,
                     stem.size() - (absl::AsciiStrToLower(stem).ends_with(kSymbolEnding) ? kSymbolEnding.size() : 0));
}

}  // namespace

std::string_view Array::name() const {
  return key.substr(key.starts_with(kArgumentPrefix) || key.starts_with(kAuxiliaryPrefix) ? kArgumentPrefix.size() : 0);
}

Params read_params(const InputFile& file) { return ParamsReader(file).read(); }

void write_params(std::span<const NamedArray> arrays, ArrayForm form, OutputFile& out) {
  put(out, std::array<uint64_t, 3>{kListMagic, 0, arrays.size()});
  for (const NamedArray& array : arrays) {
    array.stored != nullptr ? out.copy(*array.stored->file, array.stored->record)
                            : write_tensor(*array.tensor, form, out);
  }
  put(out, uint64_t{arrays.size()});
  for (const NamedArray& array : arrays) {
    put(out, uint64_t{array.key.size()});
    out.write(array.key);
  }
}

std::vector<fs::path> params_beside(const fs::path& symbol) {
  const std::string prefix = prefix_of(symbol);
  const std::string stem = symbol.stem().string();
  // Its rank is the higher, the likelier. Epochs compare as numbers.
  std::vector<std::tuple<int, size_t, std::string, bool, fs::path>> found;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder_of(symbol), ignored)) {
    const fs::path name = entry.path().filename();
    if (extension_of(name) != kExtension) continue;
    std::string epoch = epoch_of(name);
    const bool is_epoch = !epoch.empty() && name.stem() == fmt::format("{}-{}", prefix, epoch);
    if (!is_epoch && name.stem() != prefix && name.stem() != stem) continue;
    epoch.erase(0, epoch.find_first_not_of('0'));
    found.emplace_back(is_epoch         ? 1
                       : prefix == stem ? 2
                                        : 0,
                       epoch.size(), epoch, name.extension() == in_case_of(symbol, kExtension),
                       symbol.parent_path() / name);
  }
  std::ranges::sort(found, std::greater());
  std::vector<fs::path> paths;
  for (const auto& ranked : found) paths.push_back(std::get<fs::path>(ranked));
  return paths;
}

fs::path params_for(const fs::path& symbol, const fs::path& old) {
  const std::string prefix = prefix_of(symbol);
  const std::string epoch = prefix == symbol.stem() ? "" : fmt::format("-{:0>4}", epoch_of(old));
  return symbol.parent_path() / fmt::format("{}{}{}", prefix, epoch, in_case_of(symbol, kExtension));
}

}  // namespace rw::mxnet

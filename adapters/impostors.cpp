#include "adapters/impostors.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "dsl/text.h"

namespace rw {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view magic;
  std::string_view what;
  size_t offset = 0;
};

constexpr std::string_view kPyTorch = "a PyTorch file; export the model to ONNX";
constexpr std::string_view kPickle = "a Python pickle";
constexpr std::string_view kTar = "a tar archive; unpack it";
constexpr std::string_view kUtf16 = "UTF-16 text; save it as UTF-8";
constexpr std::string_view kUtf32 = "UTF-32 text; save it as UTF-8";

// These go before the formats, of which some have no magic number, so none may be how a model starts.
constexpr auto kSignatures = std::to_array<Signature>({
    {"\x1f\x8b\x08", "compressed with gzip; unpack it"},
    {"\xfd\x37zXZ", "compressed with xz; unpack it"},
    {"1AY&SY", "compressed with bzip2; unpack it", 4},
    {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it"},
    {"7z\xbc\xaf", "a 7-Zip archive; unpack it"},
    {"Rar!\x1a", "a RAR archive; unpack it"},
    {"ustar\0"sv, kTar, 257},
    {"ustar  \0"sv, kTar, 257},
    {"\x8a\x0a\x6c\xfc\x9c\x46", kPyTorch, 2},
    {"\x80\x02}", kPickle},
    {"\x80\x02\x63", kPickle},
    {"\x80\x03}", kPickle},
    {"\x80\x03\x63", kPickle},
    {"\x80\x04\x95", kPickle},
    {"\x80\x05\x95", kPickle},
    {"\0\0\0\0{\""sv, "a safetensors file, which holds weights but no graph", 4},
    {"GGUF", "a GGUF file, which holds weights but no graph"},
    {"\0ORTM"sv, "in ONNX Runtime's own format; name the .onnx file that it was made from", 3},
    {"\x93NUMPY", "a NumPy array"},
    {"\x89HDF", "an HDF5 file, as Keras saves"},
    {"model_checkpoint_path:", "TensorFlow's list of checkpoints; the graph is in a .meta file"},
    {"```", "Markdown; take away the lines of backticks"},
    {"\xff\xfe\0\0"sv, kUtf32},
    {"\0\0\xfe\xff"sv, kUtf32},
    {"\xff\xfe", kUtf16},
    {"\xfe\xff", kUtf16},
});

// By the names of its files, which are listed at both ends.
std::string_view kind_of_zip(std::string_view bytes) {
  constexpr size_t kLookedAt = 1 << 16;
  const auto lists = [&](std::string_view name) {
    return bytes.substr(0, kLookedAt).find(name) != std::string_view::npos ||
           bytes.find(name, bytes.size() - std::min(bytes.size(), kLookedAt)) != std::string_view::npos;
  };
  if (lists("/data.pkl")) return kPyTorch;
  return lists(".npyPK") ? "a zip archive of NumPy arrays" : "a zip archive, as Keras and MediaPipe save; unpack it";
}

// Without a byte-order mark, it shows in a zero beside each letter.
bool is_bare_utf16(std::string_view bytes) {
  constexpr size_t kLookedAt = 16;
  if (bytes.size() < kLookedAt) return false;
  const size_t letter = bytes[0] == '\0' ? 1 : 0;
  for (size_t i = 0; i < kLookedAt; i += 2) {
    const char c = bytes[i + letter];
    if (bytes[i + 1 - letter] != '\0' || !(absl::ascii_isprint(c) || absl::ascii_isspace(c))) return false;
  }
  return true;
}

}  // namespace

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string_view stand_in(std::string_view bytes) {
  constexpr size_t kLookedAt = 1024;
  if (bytes.empty()) return "empty";
  std::string text = absl::AsciiStrToLower(std::string(without_byte_order_mark(bytes).substr(0, kLookedAt)));
  absl::StripLeadingAsciiWhitespace(&text);
  if (text.starts_with("version https://git-lfs")) return "a Git LFS pointer; `git lfs pull` fetches the file";
  if (text.starts_with("<?xml")) return "XML, as a server's message or a web page may be";
  constexpr std::array kTags = {"<!doctype html", "<html", "<head>", "<body", "<meta ", "<script", "<!-- "};
  return std::ranges::any_of(kTags, [&](const char* tag) { return text.starts_with(tag); }) ? "a web page" : "";
}

std::string_view impostor(std::string_view bytes) {
  if (const std::string_view what = stand_in(bytes); !what.empty()) return what;
  if (bytes.starts_with("PK\x03\x04")) return kind_of_zip(bytes);
  for (const auto& [magic, what, offset] : kSignatures) {
    if (bytes.substr(std::min(offset, bytes.size())).starts_with(magic)) return what;
  }
  return is_bare_utf16(bytes) ? kUtf16 : "";
}

void require_weights(const InputFile& file, std::string_view (*kind)(std::string_view)) {
  if (const std::string_view what = kind(file.bytes()); !what.empty()) {
    throw ImpostorError(fmt::format("cannot read the weights in {}: it is {}", printable(file.path().string()), what));
  }
}

}  // namespace rw

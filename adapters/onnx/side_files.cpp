#include "adapters/onnx/side_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "adapters/companions.h"
#include "adapters/impostors.h"
#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/io/mapped_pages.h"

namespace rw::onnx {

namespace fs = std::filesystem;

const InputFile* SideFiles::open(std::string_view location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second.get();
  const fs::path path = path_of(location);
  const bool is_inside = !location.empty() && location.find('\0') == std::string_view::npos &&
                         fs::path(location).is_relative() && lies_in(fs::path(location).lexically_normal(), "") &&
                         belongs_to(path, model_);
  if (!is_inside) {
    throw Undefined(fmt::format("its data is in {}, which lies outside the model's folder", quote(location)));
  }
  std::error_code ignored;
  if (exists(path, ignored) && !is_regular_file(path, ignored)) {
    throw Undefined(fmt::format("its data is in {}, which is no plain file", quote(location)));
  }
  auto file = exists(path, ignored) ? std::make_unique<InputFile>(path) : nullptr;
  // Offsets may point into a file of any kind, and tensors may need no bytes.
  if (file != nullptr && !file->bytes().empty()) require_weights(*file, stand_in);
  return files_.emplace(location, std::move(file)).first->second.get();
}

Tensor SideFiles::tensor(DType dtype, const Shape& shape, std::string_view location, uint64_t offset,
                         std::optional<uint64_t> length) {
  const InputFile* file = open(location);
  const uint64_t rest = file == nullptr ? 0 : file->bytes().size() - std::min<uint64_t>(offset, file->bytes().size());
  const uint64_t size = bits(dtype) == 0 ? length.value_or(rest) : byte_count(dtype, element_count(shape));
  // Some writers state a length of 0 for "as much as it needs".
  if (length.value_or(0) != 0 && *length != size) {
    throw Undefined(fmt::format("it needs {} bytes, but its external data has {}", size, *length));
  }
  if (file == nullptr) {
    return Tensor::deferred(dtype, shape, [path = path_of(location)]() -> std::string {
      throw Error(fmt::format("the model's weights are in {}, which is missing", printable(path.string())));
    });
  }
  if (offset > file->bytes().size() || size > rest) {
    require_weights(*file, stand_in);
    throw Undefined(fmt::format("its data lies past the end of {}", quote(location)));
  }
  return Tensor::viewing(dtype, shape, file->bytes().substr(offset, size));
}

std::vector<fs::path> SideFiles::paths() const {
  std::vector<fs::path> paths;
  for (const auto& [location, file] : files_) paths.push_back(path_of(location));
  for (const auto& [other, its_model] : others_) std::ranges::copy(other->paths(), std::back_inserter(paths));
  return paths;
}

const InputFile& SideFiles::holder_of(std::string_view bytes, const InputFile& model) const {
  for (const auto& [location, file] : files_) {
    if (file != nullptr && file->holds(bytes)) return *file;
  }
  for (const auto& [other, its_model] : others_) {
    if (const InputFile& file = other->holder_of(bytes, *its_model); file.holds(bytes)) return file;
  }
  return model;  // NOLINT(bugprone-return-const-ref-from-parameter): a file is never a temporary
}

bool SideFiles::copy_beside(OutputFiles& out) const {
  if (files_.empty() || real_folder_of(out.path()) == real_folder_of(model_)) return true;
  std::vector<std::pair<fs::path, const InputFile*>> copies;
  for (const auto& [location, file] : files_) {
    const fs::path target = out.path().parent_path() / location;
    std::error_code ignored;
    if (file == nullptr ||
        (exists(real_folder_of(target), ignored) && !is_directory(real_folder_of(target), ignored)) ||
        !lies_in(real_folder_of(target), real_folder_of(out.path())) || real_path(target) == real_path(out.path())) {
      return false;
    }
    if (!exists(symlink_status(target, ignored))) {
      copies.emplace_back(target, file.get());
    } else if (!is_regular_file(symlink_status(target, ignored)) ||
               !same_bytes(InputFile(target).bytes(), file->bytes())) {
      return false;
    }
  }
  for (const auto& [target, file] : copies) out.add(target).copy(*file, file->bytes());
  return true;
}

DataFile::DataFile(const fs::path& output, int number)
    : output_(output), path_(output.string() + (number == 1 ? ".data" : fmt::format(".{}.data", number))) {}

bool DataFile::is_taken(const SideFiles& inputs) const {
  const auto is_it = [&](const fs::path& other) { return real_path(other) == real_path(path_); };
  if (std::ranges::any_of(inputs.paths(), is_it)) return true;
  std::error_code ignored;
  const fs::file_status status = symlink_status(path_, ignored);
  if (!is_regular_file(status)) return exists(status);
  // It may go with the model that the output replaces, or give way to the same bytes.
  if (is_regular_file(output_, ignored) &&
      InputFile(output_).bytes().find(path_.filename().string()) != std::string_view::npos) {
    return false;
  }
  const InputFile old(path_);
  return old.bytes().size() != size_ || std::ranges::any_of(tensors_, [&](const auto& entry) {
           return !same_bytes(old.bytes().substr(entry.first, entry.second.byte_size()), entry.second.bytes().view);
         });
}

uint64_t DataFile::add(const Tensor& tensor) {
  // Runtimes map a tensor that starts on a page.
  constexpr uint64_t kPage = 4096;
  constexpr uint64_t kCacheLine = 64;
  const uint64_t alignment = tensor.byte_size() >= kPage ? kPage : kCacheLine;
  const uint64_t offset = (size_ + alignment - 1) / alignment * alignment;
  if (tensor.cost() == 0) {
    const auto [known, is_new] = offsets_.try_emplace({tensor.bytes().view.data(), tensor.byte_size()}, offset);
    if (!is_new) return known->second;
  }
  tensors_.emplace_back(offset, tensor);
  size_ = offset + tensor.byte_size();
  return offset;
}

void DataFile::write(OutputFile& out, const std::function<void(std::string_view)>& write) const {
  for (const auto& [offset, tensor] : tensors_) {
    out.pad_to(offset);
    tensor.write(write);
  }
}

}  // namespace rw::onnx

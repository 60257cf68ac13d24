// External data: the files beside a model that hold its weights.
#pragma once

#include <map>
#include <memory>

#include "engine/io/input_file.h"
#include "engine/io/output_files.h"
#include "engine/tensor/tensor.h"

namespace rw::onnx {

// Those of the input. Each is mapped, so its bytes are read only if something needs them.
class SideFiles {
 public:
  explicit SideFiles(std::filesystem::path model) : model_(std::move(model)) {}

  // Throws Undefined for a place outside the model's folder or past the file's end. A missing file is an Error only
  // when the bytes are asked for.
  Tensor tensor(DType dtype, const Shape& shape, std::string_view location, uint64_t offset,
                std::optional<uint64_t> length);

  // Of a model that is joined to this one, and outlives it.
  void add_those_of(const SideFiles& other, const InputFile& model) { others_.emplace_back(&other, &model); }

  bool empty() const { return files_.empty(); }
  std::vector<std::filesystem::path> paths() const;
  // The file that these bytes are a view of, or else `model`.
  const InputFile& holder_of(std::string_view bytes, const InputFile& model) const;
  // Gives a copy of the model the same files under the same names. False if another file has such a name.
  bool copy_beside(OutputFiles& out) const;

 private:
  const InputFile* open(std::string_view location);
  std::filesystem::path path_of(std::string_view location) const { return model_.parent_path() / location; }

  std::filesystem::path model_;
  std::map<std::string, std::unique_ptr<InputFile>, std::less<>> files_;  // null for one that is missing
  std::vector<std::pair<const SideFiles*, const InputFile*>> others_;
};

// The one of an output.
class DataFile {
 public:
  // Its name is the output's with `.data`, and from 2 on with that number too.
  DataFile(const std::filesystem::path& output, int number);

  // Whether its name belongs to a file that the input or some other model may need.
  bool is_taken(const SideFiles& inputs) const;

  // Gives its offset.
  uint64_t add(const Tensor& tensor);
  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }
  void write(OutputFile& out, const std::function<void(std::string_view)>& write) const;

 private:
  std::filesystem::path output_;
  std::filesystem::path path_;
  std::vector<std::pair<uint64_t, Tensor>> tensors_;
  std::map<std::pair<const char*, size_t>, uint64_t> offsets_;  // tied weights share their bytes
  uint64_t size_ = 0;
};

}  // namespace rw::onnx

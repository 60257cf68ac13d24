// The bytes that follow a model: as a rule a zip archive of labels and vocabularies, whose directory counts its
// offsets from the start of the whole file.
#pragma once

#include <string>
#include <vector>

#include "engine/io/output_file.h"

namespace rw::tflite {

class Archive {
 public:
  // `tail` is the end of `file`. It need not hold an archive.
  Archive(std::string_view file, std::string_view tail);

  const std::vector<std::string>& names() const { return names_; }
  // Appends the tail, without padding before it, and with the directory's offsets moved along.
  void write(const InputFile& file, OutputFile& out) const;

 private:
  struct Offset {
    size_t position;  // in the file
    size_t size;
  };

  bool read_directory(size_t end_record);

  std::string_view file_;
  size_t start_;
  size_t directory_;
  std::vector<std::string> names_;
  std::vector<Offset> offsets_;
};

}  // namespace rw::tflite

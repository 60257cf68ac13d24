#include "engine/io/output_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <ranges>

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/io/held_signals.h"

namespace rw {
namespace {

namespace fs = std::filesystem;

// No system call replaces several files at once, and an old graph beside new weights would be wrong unnoticed. So the
// old files first move into a folder, where even a kill leaves them whole; and an error brings them back.
class Replacement {
 public:
  Replacement() = default;
  Replacement(const Replacement&) = delete;
  ~Replacement() {
    std::error_code ignored;
    for (const fs::path& file : made_) remove(file, ignored);
    for (const fs::path& file : moved_ | std::views::reverse) {
      is_done_ ? void(remove(refuge(file), ignored)) : rename(refuge(file), file, ignored);
      remove(refuge(file).parent_path(), ignored);  // once it is empty
    }
  }

  void move_away(const fs::path& file) {
    std::error_code error;
    moved_.push_back(file);
    create_directory(refuge(file).parent_path(), error);
    if (!error) rename(file, refuge(file), error);
    if (error) throw Error(fmt::format("cannot replace {}: {}", printable(file.string()), error.message()));
  }

  void name(OutputFile& file) {
    file.take_name();
    if (!file.is_device()) made_.push_back(file.target());
  }

  void finish() {
    made_.clear();
    is_done_ = true;
  }

 private:
  fs::path refuge(const fs::path& file) const { return file.parent_path() / folder_ / file.filename(); }

  std::string folder_ = fmt::format("before-rewrite-{:08x}", std::random_device()());
  std::vector<fs::path> moved_;
  std::vector<fs::path> made_;
  bool is_done_ = false;
};

}  // namespace

OutputFiles::OutputFiles(std::filesystem::path path, Destination destination, Pulse pulse)
    : path_(std::move(path)), destination_(destination), pulse_(std::move(pulse)) {
  if (destination == Destination::Memory) {
    files_.emplace_back(&pulse_);
  } else {
    files_.emplace_back(destination == Destination::Nowhere ? "/dev/null" : path_, &pulse_);
  }
}

OutputFile& OutputFiles::add(const std::filesystem::path& path) {
  std::error_code ignored;
  if (destination_ == Destination::Memory) {
    throw Error("the model needs a second file for its weights", "save it to a path");
  }
  if (destination_ == Destination::Nowhere || path_ == "/dev/null") return files_.emplace_back("/dev/null", &pulse_);
  if (is_other(path_, ignored)) {
    throw Error(fmt::format("the model needs a second file, which cannot lie beside {}", printable(path_.string())));
  }
  create_directories(path.parent_path(), ignored);
  return files_.emplace_back(path, &pulse_);
}

uint64_t OutputFiles::size() const {
  uint64_t size = 0;
  for (const OutputFile& file : files_) size += file.size();
  return size;
}

std::vector<fs::path> OutputFiles::companions() const {
  std::vector<fs::path> paths;
  for (const OutputFile& file : files_ | std::views::drop(1)) paths.push_back(file.target());
  return paths;
}

void OutputFiles::commit() {
  // An old file may be the only copy, so all new ones reach the disk first.
  const bool replaces = std::ranges::any_of(files_, &OutputFile::replaces);
  for (OutputFile& file : files_) file.finish(replaces);
  const HeldSignals held;
  Replacement replacement;
  if (std::ranges::any_of(files_ | std::views::drop(1), &OutputFile::replaces)) {
    for (const OutputFile& file : files_) {
      if (file.replaces()) replacement.move_away(file.target());
    }
  }
  for (OutputFile& file : files_ | std::views::reverse) replacement.name(file);
  replacement.finish();
}

}  // namespace rw

#include "engine/io/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "dsl/error.h"
#include "dsl/text.h"

namespace rw {
namespace {

constexpr size_t kBufferSize = size_t{1} << 18;
constexpr mode_t kNewFileMode = 0666;

}  // namespace

OutputFile::OutputFile(const std::filesystem::path& path) : shown_(path), target_(path) {
  struct stat status {};
  replaces_ = stat(path.c_str(), &status) == 0;
  if (replaces_ && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail();
    return;
  }
  if (replaces_) target_ = std::filesystem::canonical(path);  // a link stays a link
  const std::filesystem::path folder = target_.has_parent_path() ? target_.parent_path() : ".";
  temporary_ = folder / fmt::format(".rewrite-{}-{:08x}.tmp", getpid(), std::random_device()());
#ifdef O_TMPFILE
  // A file without a name vanishes even if the process is killed.
  if (access("/proc/self/fd", X_OK) == 0) descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
#endif
  if (descriptor_ < 0) {
    descriptor_ = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
    temporary_exists_ = descriptor_ >= 0;
  }
  if (descriptor_ < 0) fail();
  if (replaces_) fchmod(descriptor_, status.st_mode & ACCESSPERMS);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (temporary_exists_) unlink(temporary_.c_str());
}

void OutputFile::fail() const {
  throw Error(fmt::format("cannot write {}: {}", printable(shown_.string()), std::generic_category().message(errno)));
}

void OutputFile::write_through(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void OutputFile::flush() {
  write_through(buffer_);
  buffer_.clear();
}

void OutputFile::write(std::string_view bytes) {
  size_ += bytes.size();
  if (buffer_.size() + bytes.size() > kBufferSize) flush();
  if (bytes.size() > kBufferSize) {
    write_through(bytes);
  } else {
    buffer_ += bytes;
  }
}

void OutputFile::copy(const InputFile& source, std::string_view bytes) {
#ifdef __linux__
  constexpr size_t kWorthACall = size_t{1} << 16;
  auto offset = static_cast<off64_t>(reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(source.bytes().data()));
  if (bytes.size() >= kWorthACall && source.descriptor() >= 0 && static_cast<uint64_t>(offset) < source.bytes().size()) {
    flush();
    // Between file systems, or into a pipe, the call fails and `write` does the rest.
    for (ssize_t count = 0; !bytes.empty() && (count = copy_file_range(source.descriptor(), &offset, descriptor_, nullptr, bytes.size(), 0)) > 0;) {
      bytes.remove_prefix(count);
      size_ += count;
    }
  }
#endif
  write(bytes);
}

void OutputFile::pad_to(uint64_t position) { write(std::string(position - size_, '\0')); }

void OutputFile::commit() {
  flush();
  if (temporary_.empty()) return;
  // The old file may be the only copy, so the new one reaches the disk before it takes the name.
  if (replaces_ && fsync(descriptor_) != 0) fail();
  if (!temporary_exists_) {
    const std::string nameless = fmt::format("/proc/self/fd/{}", descriptor_);
    if (linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail();
    temporary_exists_ = true;
  }
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  temporary_exists_ = false;
}

}  // namespace rw

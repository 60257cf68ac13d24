#include "engine/io/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>
#include <tuple>
#include <utility>

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/io/held_signals.h"
#include "engine/io/large_pages.h"
#include "engine/io/mapped_pages.h"

namespace rw {
namespace {

constexpr size_t kBufferSize = size_t{1} << 18;
constexpr mode_t kNewFileMode = 0666;
constexpr off_t kReservedAtOnce = off_t{1} << 24;

// A file system takes data faster into blocks that it has allocated in bulk. Failing to do so does no harm.
void reserve_ahead([[maybe_unused]] int descriptor) {
#ifdef FALLOC_FL_KEEP_SIZE
  const off_t position = lseek(descriptor, 0, SEEK_CUR);
  if (position > 0 && position % kReservedAtOnce == 0) {
    std::ignore = fallocate(descriptor, FALLOC_FL_KEEP_SIZE, position, kReservedAtOnce);
  }
#endif
}

}  // namespace

OutputFile::OutputFile(Pulse* pulse) : buffer_(kBufferSize), pulse_(pulse) {}

OutputFile::OutputFile(const std::filesystem::path& path, Pulse* pulse)
    : shown_(path), target_(path), buffer_(kBufferSize), pulse_(pulse) {
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  replaces_ = exists && S_ISREG(status.st_mode);
  if (exists && !replaces_) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail();
    return;
  }
  if (replaces_) target_ = std::filesystem::canonical(path);  // a link stays a link
  const std::filesystem::path folder = target_.has_parent_path() ? target_.parent_path() : ".";
  temporary_ = folder / fmt::format(".rewrite-{}-{:08x}.tmp", getpid(), std::random_device()());
#ifdef O_TMPFILE
  // A file without a name vanishes even if the process is killed.
  if (access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
  }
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

void OutputFile::flush() {
  if (pulse_ != nullptr) pulse_->beat(buffered_);
  if (descriptor_ < 0) memory_.append(buffer_.data(), std::exchange(buffered_, 0));
  if (buffered_ == kBufferSize && !temporary_.empty()) reserve_ahead(descriptor_);
  for (std::string_view rest(buffer_.data(), buffered_); !rest.empty();) {
    const ssize_t written = ::write(descriptor_, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) fail();
    rest.remove_prefix(std::max<ssize_t>(written, 0));
  }
  buffered_ = 0;
}

// Only full buffers are written, since the page cache is fastest with large, aligned writes.
void OutputFile::append(size_t count, absl::FunctionRef<size_t(std::span<char>, size_t)> fill) {
  for (size_t done = 0; done < count;) {
    const size_t filled =
        fill(std::span(buffer_).subspan(buffered_, std::min(count - done, kBufferSize - buffered_)), done);
    done += filled;
    buffered_ += filled;
    if (buffered_ == kBufferSize) flush();
  }
  size_ += count;
}

void OutputFile::write(std::string_view bytes) {
  append(bytes.size(), [&](std::span<char> room, size_t done) {
    note_read(bytes.substr(done, room.size()));
    return bytes.copy(room.data(), room.size(), done);
  });
}

void OutputFile::copy(const InputFile& source, std::string_view bytes) {
  constexpr size_t kWorthACall = 4096;
  if (bytes.size() < kWorthACall || source.descriptor() < 0 || !source.holds(bytes)) return write(bytes);
  const size_t offset = bytes.data() - source.bytes().data();
  append(bytes.size(), [&](std::span<char> room, size_t done) {
    const ssize_t count = pread(source.descriptor(), room.data(), room.size(), static_cast<off_t>(offset + done));
    if (count <= 0) {
      throw Error(fmt::format("cannot read {} any more: has it changed?", printable(source.path().string())));
    }
    return static_cast<size_t>(count);
  });
}

void OutputFile::pad_to(uint64_t position) { write(std::string(position - size_, '\0')); }

void OutputFile::reserve(size_t size) {
  memory_.reserve(size);
  prefer_large_pages(memory_.data(), size);
}

std::string OutputFile::take() {
  flush();
  return std::move(memory_);
}

void OutputFile::finish(bool syncs) {
  flush();
  if (temporary_.empty()) return;
  // This gives back what was reserved past the end.
  if (size_ > kReservedAtOnce && ftruncate(descriptor_, static_cast<off_t>(size_)) != 0) fail();
  if (syncs && fsync(descriptor_) != 0) fail();
}

void OutputFile::take_name() {
  if (temporary_.empty()) return;
  if (!temporary_exists_) {
    const std::string nameless = fmt::format("/proc/self/fd/{}", descriptor_);
    if (linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail();
    temporary_exists_ = true;
  }
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  temporary_exists_ = false;
}

void OutputFile::commit() {
  // The old file may be the only copy, so the new one reaches the disk before it takes the name.
  finish(replaces_);
  const HeldSignals held;
  take_name();
}

}  // namespace rw

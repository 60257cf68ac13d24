// The built-in Python package, unpacked into a temporary folder for as long as this object lives.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "engine/io/temporary_folder.h"

namespace rw {

class Script {
 public:
  // All members throw Error with the cause.
  Script() = default;
  Script(const Script&) = delete;
  ~Script();

  // The first request starts a child process, which then waits for more.
  nlohmann::json ask(const nlohmann::json& request);
  const std::filesystem::path& folder() const { return folder_.path(); }

 private:
  void start();
  // Until the child has answered or ended.
  void wait();

  TemporaryFolder folder_;
  pid_t child_ = 0;
  // Named pipes, since a program that stands in for Python may not pass a descriptor on.
  int asked_ = -1;
  int answered_ = -1;
};

}  // namespace rw

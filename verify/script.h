// The built-in Python package, unpacked into a temporary folder for as long as this object lives.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "engine/io/temporary_folder.h"

namespace rw {

class Script {
 public:
  // All members throw Error with the cause.
  // Runs it in a child process, and gives its reply.
  nlohmann::json ask(const nlohmann::json& request) const;
  const std::filesystem::path& folder() const { return folder_.path(); }

 private:
  TemporaryFolder folder_;
};

}  // namespace rw

#include "engine/io/temporary_folder.h"

#include <fmt/format.h>

#include <cstdlib>
#include <cstring>

#include "dsl/error.h"
#include "dsl/text.h"

namespace rw {

TemporaryFolder::TemporaryFolder() {
  std::string name = absolute(std::filesystem::temp_directory_path() / "rewrite-XXXXXX");
  if (mkdtemp(name.data()) == nullptr) {
    throw Error(fmt::format("cannot make {}: {}", printable(name), std::strerror(errno)));
  }
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

}  // namespace rw

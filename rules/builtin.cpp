#include "rules/builtin.h"

namespace rw {

std::span<const StandardLibrary::File> builtin_rule_files() {
  using namespace std::string_view_literals;
  static const std::initializer_list<StandardLibrary::File> kFiles = {
#include "embedded.inc"
  };
  return kFiles;
}

}  // namespace rw

// A converter may have its own protobuf, RE2 or Snappy, of another version. These stand in for such a one: the
// program must link, and the library must never call them.
#include <doctest/doctest.h>
#include <rewrite/rewrite.h>

#include <cstdlib>

// NOLINTBEGIN(misc-use-internal-linkage,readability-convert-member-functions-to-static)
namespace google::protobuf::io {
class CodedInputStream {
 public:
  ~CodedInputStream();
  std::pair<uint64_t, bool> ReadVarint64Fallback();
};
CodedInputStream::~CodedInputStream() { std::abort(); }
std::pair<uint64_t, bool> CodedInputStream::ReadVarint64Fallback() { std::abort(); }
}  // namespace google::protobuf::io

namespace re2 {
class RE2 {
 public:
  ~RE2();
};
RE2::~RE2() { std::abort(); }
}  // namespace re2
// NOLINTEND(misc-use-internal-linkage,readability-convert-member-functions-to-static)

TEST_CASE("the library keeps to its own protobuf and RE2") {
  const rewrite::Model model = rewrite::Model::load(EXAMPLES "model.onnx");
  CHECK(model.count("y := $f(*_) where matches(y.name, \".\")") == model.info().op_count);
}

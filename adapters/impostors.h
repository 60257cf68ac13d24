// Files that people take for a model, or for its weights. Each description follows the words "it is".
#pragma once

#include <string_view>

#include "dsl/error.h"
#include "engine/io/input_file.h"

namespace rw {

// A file is something else than it should be.
class ImpostorError : public Error {
 public:
  using Error::Error;
};

// What a download or a checkout leaves in place of a file. Empty if the bytes are no such thing.
std::string_view stand_in(std::string_view bytes);
// That, or an archive, another program's file, or text in an encoding that no format has.
std::string_view impostor(std::string_view bytes);

// Throws ImpostorError if `kind` finds that the file holds no weights.
void require_weights(const InputFile& file, std::string_view (*kind)(std::string_view) = impostor);

std::string_view without_byte_order_mark(std::string_view text);

}  // namespace rw

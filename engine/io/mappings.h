// The files that are mapped now. A page of one counts as the program's memory from the time that it is read.
#pragma once

#include <string_view>

namespace rw {

void note_mapping(std::string_view bytes);
void forget_mapping(std::string_view bytes);

// If the bytes lie in a mapped file, gives their pages back. They stay valid, and are paged in again when next read.
void release_pages(std::string_view bytes);

}  // namespace rw

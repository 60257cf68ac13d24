#pragma once

#include <utility>

namespace rw::cli {

// The settings of the whole process, which a library may not make.
void prepare_process();

// Gives freed memory back to the system, so that the next step does not add its own to it.
void release_freed_memory();

// For what the command needs until it ends, and would take a tenth of its time to take apart.
template <typename T>
T& kept_to_the_end(T value) {
  static T* const kKept = new T(std::move(value));
  return *kKept;
}

}  // namespace rw::cli

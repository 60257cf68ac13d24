// What `run` calls: changes that are no local pattern. They know ops only through their definitions.
#pragma once

#include "engine/eval/functions.h"

namespace rw {

class Driver;

struct Pass {
  Function signature;
  // Throws Error, or Misuse for one at the place of the call.
  void (*run)(Driver& driver, Arguments arguments);
  std::string_view then;  // a standard rule file that follows it, if the dialect has one
  bool gathers = false;   // consecutive calls are one, with the arguments of all
};

std::span<const Pass> all_passes();

void fold(Driver& driver, Arguments arguments);
void merge_equal_nodes(Driver& driver, Arguments arguments);
void prune(Driver& driver, Arguments arguments);
void freeze(Driver& driver, Arguments arguments);
void cut(Driver& driver, Arguments arguments);
void join(Driver& driver, Arguments arguments);
void fuse(Driver& driver, Arguments arguments);
void expose(Driver& driver, Arguments arguments);
void rename(Driver& driver, Arguments arguments);
void reorder(Driver& driver, Arguments arguments);
void change_shape(Driver& driver, Arguments arguments);

}  // namespace rw

// What rule files hold, with their docs.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "rewrite/error.h"

namespace rw::author {

// All texts are safe to show on a terminal.
struct Entry {
  enum class Kind : uint8_t { Rule, Pass, Param, Forbid, Pack, Helper };

  Kind kind;
  std::string name;
  std::string heading;  // as in `param limit = 1024` and `run fold`
  std::string doc;      // in one line
  std::string source;   // with its doc comment, in whole lines
  rewrite::Location location;
};

// One file, as one dialect sees it.
struct Pack {
  std::string name;
  std::string dialect;
  std::string doc;  // the comment that opens the file, in one line
  // In the order in which they run, with those of what it imports. A standard pack is only named.
  std::vector<Entry> entries;

  // The first sentence of the doc.
  std::string summary() const;
};

// The standard files that are meant to be named, and are not just parts of others; by dialect. An empty `dialect`
// stands for all, and one that is unknown is an Error.
std::vector<Pack> standard_packs(const std::string& dialect = {});
// Their names, for any dialect.
std::vector<std::string> standard_pack_names();
// A path or `std/NAME`, for that dialect or else each of its own.
std::vector<Pack> read_packs(const std::string& file, const std::string& dialect = {});
bool is_dialect(std::string_view name);

std::string markdown_catalogue(std::span<const Pack> packs);

}  // namespace rw::author

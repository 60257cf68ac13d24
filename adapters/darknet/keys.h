// The kinds of section, their keys, and how a key's text becomes an attribute and back.
#pragma once

#include <optional>

#include "adapters/darknet/cfg.h"
#include "engine/graph/datum.h"

namespace rw::darknet {

struct Key {
  enum class Form : uint8_t { Int, Real, Word, Ints, Reals };

  std::string_view name;
  std::string_view fallback;  // Darknet's default, unless that depends on another key
  Form form = Form::Int;
  bool is_stated = false;  // a new layer states it, since readers disagree on its default or people expect it
};

struct Kind {
  std::string_view name;  // empty for an unknown section
  std::string_view alias;
  std::vector<Key> keys;       // those that change the result; any other is a hint
  std::string_view index_key;  // lists the layers that it reads besides the one before it

  const Key* find(std::string_view key) const;
  bool is_known() const { return !name.empty(); }
  bool reads_previous() const { return name != "route"; }
  // Darknet takes such a layer as an output wherever it stands.
  bool is_head() const { return name == "yolo" || name == "Gaussian_yolo" || name == "region" || name == "detection"; }
};

const Kind& kind_named(std::string_view section);
const Kind& net_kind();

// The index key of a known kind; of an unknown one, whichever it has of those that forks use.
std::string_view index_key_of(const Section& section);

// These throw FormatError with the line.

// Darknet would pass over `[Route]` or `Size=3` with a warning, and compute something else than was meant.
void require_exact_case(const Section& section, const Kind& kind);
// A key that the kind lacks gives a number if it looks like one, and else a string.
Datum value_of(const Line& line, const Kind& kind, Arena& arena);
// As they are written: a negative one counts back.
std::vector<int64_t> indices_in(const Line& line);
// The key's value, else its default, else `otherwise`.
int64_t integer_in(const Section& section, const Kind& kind, std::string_view key, int64_t otherwise = 0);

// How the file spells an attribute's value; nothing if it cannot.
std::optional<std::string> spelling_of(const Datum& value);

}  // namespace rw::darknet

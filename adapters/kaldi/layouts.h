// The fields of each type of component, in the order in which Kaldi reads them.
#pragma once

#include "adapters/kaldi/stream.h"

namespace rw::kaldi {

struct Field {
  enum class Role : char {
    Setting = ' ',    // an attribute
    Hint = '~',       // an attribute that changes no result
    Weight = '@',     // an operand
    Statistic = '#',  // rules do not see it
    Obsolete = '^',   // old files have it
    Option = '%',     // only configs have it
  };

  Role role;
  Item item;
  std::string tag;   // empty if only its place tells what it is
  std::string name;  // of the attribute
  // What is written if nothing gives it: a text, `<` for the input's width, or `0` for a zero for each cell. For a
  // weight, the option of a config that gives its length.
  std::string fallback;

  bool is_width() const { return item == Item::InputWidth || item == Item::OutputWidth; }
};

struct Layout {
  std::string_view type;
  bool is_nnet1 = false;
  // It holds networks or lists of its own, so it can be copied, but not made. One operand stands for them.
  bool is_sealed = false;
  std::vector<Field> fields;

  const Field* tagged(std::string_view tag) const;
  const Field* named(std::string_view name) const;
};

// Null for a type that is not known.
const Layout* layout_of(std::string_view type);
// nnet1 reads the tag of a type in any letter case, and knows some by older names.
const Layout* nnet1_layout_of(std::string_view tag);

}  // namespace rw::kaldi

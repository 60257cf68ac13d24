// What has changed between two aligned models, as regions that are as small as they can be.
#pragma once

#include "author/diff/alignment.h"

namespace rw::diff {

enum class Fate : uint8_t {
  Kept,
  Anchor,  // the same as its twin, but new ops follow it, and so it is part of their region
  Changed,
};

struct Region {
  Both<std::vector<VertexId>> vertices;  // in running order
  std::vector<ValueId> replaced;         // the results that are read outside it, before the change
};

enum class Purpose : bool {
  Showing,  // a type that only follows from those of the operands is no change of its own
  Rules,    // a region ends only at values that keep their types; control edges follow by themselves
};

struct Difference {
  Both<std::shared_ptr<const Outline>> outlines;
  Twins twins;
  Both<IdVector<VertexId, Fate>> fates;
  IdVector<ValueId, ValueId> counterparts;  // what is read after the change in place of a value; may be None
  std::vector<Region> regions;
  size_t followers = 0;  // kept ops whose types follow a change

  const Outline& operator[](Side side) const { return *outlines[side]; }
  bool is_kept(Side side, VertexId id) const { return id == VertexId::None || fates[side][id] == Fate::Kept; }
  // How many vertices the regions have.
  size_t size() const;
};

Difference difference_of(Both<std::shared_ptr<const Outline>> outlines, Purpose purpose,
                         Kinship kinship = Kinship::Strangers);

// Where types are hints, only those that contradict each other differ.
bool have_same_elements(const Type& a, const Type& b, bool are_hints);
bool have_same_shape(const Type& a, const Type& b, bool are_hints);
bool have_same_type(const Difference& difference, ValueId before, ValueId after);

// A setting that is absent counts as a default.
bool are_same(const Setting* before, const Setting* after);

// Fills in `regions`, and the counterparts of the values at which touching changes are told apart.
void find_regions(Difference& difference, Purpose purpose);

}  // namespace rw::diff

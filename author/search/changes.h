// The ways in which a sketch is varied. None knows an op, or promises a valid graph.
#pragma once

#include "author/search/dice.h"
#include "author/search/vocabulary.h"

namespace rw::search {

struct Chance {
  Dice dice;
  Vocabulary vocabulary;
};

enum class Purpose : uint8_t {
  Explore,
  Repair,  // makes up for another change, after which the graph is invalid or the rule no longer fires
  Shrink,
  Evade,  // hides a wrong shape from the guarantee that refuses it
};

// Makes one change, and prunes. False if the one that it drew does not apply; the sketch is still whole then.
bool change(Sketch& sketch, Purpose purpose, Chance& chance);

// The terms for which `wanted` holds.
std::vector<Term*> terms_where(Sketch& sketch, absl::FunctionRef<bool(const Term&)> wanted);
// The literals and the attributes that hold numbers.
std::vector<Term*> numbered_terms(Sketch& sketch);
// That of one of its values.
Shape some_shape(const Sketch& sketch, Dice& dice);

// change_types.cpp
bool change_one_shape(Sketch& sketch, Chance& chance);
bool change_extent_everywhere(Sketch& sketch, Chance& chance);
bool make_square(Sketch& sketch, Chance& chance);
bool change_dynamic(Sketch& sketch, Chance& chance);
bool change_rank(Sketch& sketch, Chance& chance);
bool change_broadcast(Sketch& sketch, Chance& chance);
bool change_element_type(Sketch& sketch, Chance& chance);
bool change_quantization(Sketch& sketch, Chance& chance);
bool unstate_type(Sketch& sketch, Chance& chance);
DType some_dtype(Dice& dice);

// change_numbers.cpp
bool change_constant(Sketch& sketch, Chance& chance);
bool change_indices(Sketch& sketch, Chance& chance);
bool mirror_indices(Sketch& sketch, Chance& chance);
bool change_attribute(Sketch& sketch, Chance& chance);
bool simplify_constant(Sketch& sketch, Chance& chance);
bool drop_attribute(Sketch& sketch, Chance& chance);
bool change_opset(Sketch& sketch, Chance& chance);
// The single changes that are too likely to matter to be left to chance: each choice of each attribute, and each index
// made 0 or -1.
std::vector<Sketch> usual_suspects(const Sketch& sketch);
// What such an attribute or operand might hold, on an op that works on that shape.
std::optional<Setting> invent_setting(const Op& op, const AttributeDefinition& attribute, const Shape& shape,
                                      Chance& chance);
Term invent_constant(const OperandDefinition* operand, const Type& data, Chance& chance);
// The element type that the definition fixes for it, if it does.
std::optional<DType> fixed_dtype(const OperandDefinition* operand);

// change_wiring.cpp
bool swap_operands(Sketch& sketch, Chance& chance);
bool rewire_operand(Sketch& sketch, Chance& chance);
bool change_operand_count(Sketch& sketch, Chance& chance);
bool change_constness(Sketch& sketch, Chance& chance);
bool change_op(Sketch& sketch, Chance& chance);
bool expose_value(Sketch& sketch, Chance& chance);
bool add_twin(Sketch& sketch, Chance& chance);
bool drop_call(Sketch& sketch, Chance& chance);
bool drop_output(Sketch& sketch, Chance& chance);

}  // namespace rw::search

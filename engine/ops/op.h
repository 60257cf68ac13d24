// What the engine knows of an op. All of it comes from `op` statements.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "engine/eval/code.h"

namespace rw {

// The tags that the engine acts on. An op may carry others, for rules to ask about.
enum class Trait : uint8_t {
  Commutative,  // its two operands match either way round
  Elementwise,  // its operands broadcast against each other
  Layout,       // it only moves elements
  Identity,     // its result is its first operand
  Random,
  Reads,   // state
  Writes,  // state
  Padded,  // optional operands that are left out keep their places
  Sparse,  // it accepts sparse constants as they are stored
  Input,
  Output,
  Inline,      // it stands for its nested graph's ops until they are copied in
  Gate,        // it decides whether, or how often, its readers run
  Fork,        // a gate that lets its first operand out of the result that its last one picks
  Join,        // a gate that runs once any operand is there, and gives that one and its place
  Inert,       // it has no effect, though it has no result
  Calls,       // its last operands are the inputs of its functions
  Delays,      // its operands may come from another turn of a loop
  Assigns,     // it changes the variable that is its first operand
  Renames,     // it gives each of its operands a second name
  Reshapes,    // it only merges or splits dimensions
  OwnOutputs,  // its graphs cannot return their inputs without an identity op
};
constexpr auto kTraitNames = std::to_array<std::string_view>(
    {"commutative", "elementwise", "layout",  "identity", "random",   "reads",      "writes", "padded",
     "sparse",      "input",       "output",  "inline",   "gate",     "fork",       "join",   "inert",
     "calls",       "delays",      "assigns", "renames",  "reshapes", "own_outputs"});

struct Enum {
  std::string_view name;
  std::vector<Attribute> members;
};

struct AttributeType {
  enum class Element : uint8_t { Any, Bool, Int, Int32, Float, String, DType, Graph, Tensor, Enum };
  Element element = Element::Any;
  bool is_list = false;
  const Enum* enumeration = nullptr;

  bool accepts(const Datum& value) const;
  // "a list of integers", "SAME or VALID"
  std::string description() const;
};

struct OperandDefinition {
  std::string_view name;
  bool optional = false;
  bool variadic = false;
  std::vector<Code> types;        // it must have one of them, and a literal takes the first
  std::optional<Code> fallback;   // what a new node gets if it is left out
  std::optional<Code> axis_rank;  // it holds axes of this rank
};

struct AttributeDefinition {
  std::string_view name;
  AttributeType type;
  std::optional<Code> default_value;
  std::optional<Code> derived;    // it only restates this
  bool restates_results = false;  // so a copy of the node needs it
  std::optional<Code> when;       // it means nothing unless this holds
  std::optional<Code> axis_rank;
};

struct Requirement {
  Code condition;
  std::string_view message;
};

// How opsets before `opset` differ from the form that rules see: one `before` line.
struct Change {
  enum class Kind : uint8_t {
    Absent,     // they lack the op
    Lacks,      // they lack this operand or attribute
    Attribute,  // they hold this operand as an attribute, with `code` as its default
    Default,    // they give this attribute another default
    Wraps,      // they count axes from 0 only
    Read,       // what rules see of this operand or attribute
    Write,      // what they hold of it
    Require,    // the two forms agree only if `code` holds; `name` is the message
  };

  int opset = 0;
  Kind kind = Kind::Absent;
  std::string_view name;
  std::optional<Code> code;
};
constexpr auto kChangeNames =
    std::to_array<std::string_view>({"absent", "lacks", "attribute", "default", "wraps", "read", "write"});

// The frame holds `count`, `results`, `result` and `operands`, then each operand, the attributes, and the lets.
struct OpDefinition {
  static constexpr Slot kCount = 0;
  static constexpr Slot kResults = 1;
  static constexpr Slot kResult = 2;
  static constexpr Slot kOperands = 3;
  static constexpr Slot kFirstOperand = 4;

  std::vector<OperandDefinition> operands;
  std::vector<AttributeDefinition> attributes;
  bool takes_other_attributes = false;
  std::vector<Let> lets;
  std::vector<Requirement> requirements;
  std::optional<Code> types;
  std::optional<Code> usual_type;  // of the first result, for what `types` leaves open and nothing lends
  std::optional<Code> value;
  std::optional<Code> version;
  std::optional<Code> passed_types;  // those that the inputs of its nested graphs get
  std::vector<Change> changes;
  int last_change = 0;  // from this opset on, it is stored as rules see it
  Slot frame_size = kFirstOperand + 1;

  Slot attribute_slot(size_t index) const { return kFirstOperand + operands.size() + index; }
  const AttributeDefinition* find(std::string_view attribute) const;
  size_t fewest_operands() const;
  // SIZE_MAX with `*xs`.
  size_t most_operands() const;
  // Which parameter the operand at `position` belongs to, of `count` operands; null if there are too many.
  const OperandDefinition* operand_at(size_t position, size_t count) const;
};

class Op {
 public:
  // An op that nothing declares: it takes any operands and attributes, and its results are unknown.
  explicit Op(std::string name);
  // `compile` runs when the definition is first needed, on any thread, and gives the same one each time.
  Op(std::string name, std::vector<std::string_view> tags, std::function<const OpDefinition*()> compile);

  // Counts the ops that rule files declare or mention.
  uint32_t number = UINT32_MAX;

  std::string_view name() const { return name_; }
  bool is_declared() const { return compile_ != nullptr; }
  bool is(Trait trait) const { return (traits_ >> static_cast<int>(trait) & 1U) != 0; }
  bool is_boundary() const { return is(Trait::Input) || is(Trait::Output); }
  bool has_tag(std::string_view tag) const;
  std::span<const std::string_view> tags() const { return tags_; }
  const OpDefinition& definition() const {
    if (definition_.load(std::memory_order_acquire) == nullptr) {
      definition_.store(compile_(), std::memory_order_release);
    }
    return *definition_.load(std::memory_order_relaxed);
  }

 private:
  std::string name_;
  std::vector<std::string_view> tags_;
  uint32_t traits_ = 0;
  std::function<const OpDefinition*()> compile_;
  mutable std::atomic<const OpDefinition*> definition_ = nullptr;
};

// What a dialect's `ops.rw` says of the whole format, each with a `def` of that name.
struct Conventions {
  DType integer_type = DType::I32;  // of a literal that no definition gives a type
  bool types_are_hints = false;     // a file need not state the types of inner values, and may state stale ones
  int newest_opset = 0;             // 0 where a format has no opsets
  int test_opset = 0;
};

class OpTable {
 public:
  virtual ~OpTable() = default;
  // Null if no rule file declares or mentions it.
  virtual const Op* find_op(std::string_view name) const = 0;
  // A def in the dialect's `ops.rw` that the engine calls, such as `identity`; null if there is none.
  virtual const Def* role(std::string_view name) const = 0;
  Conventions conventions() const;
};

// A node, real or drafted. A drafted one may still have literals among its operands.
struct NodeView {
  const Op* op = nullptr;
  std::span<const Datum> operands;
  std::span<const Attribute> attributes;
  IdRange<ValueId> results;
};

}  // namespace rw

#include "author/check/sketch.h"

#include <algorithm>
#include <utility>

namespace rw::author {
namespace {

using Kind = Step::Kind;

// The choices of one way through a plan, and the next way.
class Choices {
 public:
  size_t pick(size_t count) {
    if (next_ == made_.size()) made_.emplace_back(0, count);
    return made_[next_++].first;
  }

  bool advance() {
    next_ = 0;
    while (!made_.empty() && ++made_.back().first == made_.back().second) made_.pop_back();
    return !made_.empty();
  }

 private:
  std::vector<std::pair<size_t, size_t>> made_;
  size_t next_ = 0;
};

class Sketcher {
 public:
  enum class Outcome : uint8_t { Done, Impossible, TooHard };

  Sketcher(const Plan& plan, Choices& choices) : choices_(choices), step_(plan.steps.data()) {
    frames_.push_back({nullptr, std::vector(plan.frame_size, kNoTerm)});
    slot(plan.subject) = sketch.root = fresh();
  }

  Outcome run() {
    constexpr int kMostSteps = 1000;
    for (int steps = 0; outcome_ == Outcome::Done && step_->kind != Kind::Accept; ++steps) {
      if (steps == kMostSteps) return Outcome::TooHard;
      const Step& step = *step_++;
      demand(step, step.in == kNoSlot ? kNoTerm : slot(step.in));
    }
    return outcome_;
  }

  Sketch sketch;

 private:
  // A slot holds a term, or else a node's index or a loop's count.
  struct Frame {
    const Step* call;
    std::vector<TermId> slots;
  };

  TermId& slot(Slot index) { return frames_.back().slots[index]; }
  void require(bool holds, Outcome otherwise = Outcome::Impossible) {
    if (!holds && outcome_ == Outcome::Done) outcome_ = otherwise;
  }

  TermId fresh(Term term = {}) {
    sketch.terms.push_back(std::move(term));
    return static_cast<TermId>(sketch.terms.size() - 1);
  }

  std::vector<TermId> fresh_terms(size_t count) {
    std::vector<TermId> terms(count);
    std::ranges::generate(terms, [&] { return fresh(); });
    return terms;
  }

  // Each of a few lengths; or else the least ones and a long one, starting with the most usual.
  size_t pick_length(size_t low, size_t high) {
    constexpr std::array<size_t, 4> kExtra = {1, 0, 2, 6};
    require(low <= high);
    if (low >= high) return low;
    return high - low <= kExtra.back() ? high - choices_.pick(high - low + 1) : low + kExtra[choices_.pick(4)];
  }

  TermId member_of(TermId value, Member member) {
    if (!sketch[value].members.contains(member)) {
      const TermId part = fresh();
      sketch[value].members[member] = part;
    }
    return sketch[value].members[member];
  }

  void merge(TermId a, TermId b) {
    a = sketch.find(a);
    b = sketch.find(b);
    if (a == b) return;
    const Term other = sketch.terms[b];
    sketch.terms[b].same = a;
    Term& term = sketch.terms[a];
    require(term.op == nullptr || other.op == nullptr || term.op == other.op);
    require(term.result < 0 || other.result < 0 || term.result == other.result);
    require(!term.items || !other.items || term.items->size() == other.items->size());
    require(term.node < 0 || other.node < 0 || term.node == other.node, Outcome::TooHard);
    require(term.is_absent == other.is_absent, Outcome::TooHard);
    if (outcome_ != Outcome::Done) return;
    term.is_shared = true;
    term.node = std::max(term.node, other.node);
    term.result = std::max(term.result, other.result);
    term.is_constant = term.is_constant || other.is_constant;
    if (term.op == nullptr) term.op = other.op;
    if (term.literal == nullptr) std::tie(term.literal, term.is_off) = std::pair(other.literal, other.is_off);
    if (!term.items) term.items = other.items;
    for (size_t i = 0; other.items && i < other.items->size(); ++i) merge((*sketch[a].items)[i], (*other.items)[i]);
    for (const auto& [member, part] : other.members) merge(member_of(a, member), part);
  }

  void demand(const Step& step, TermId in) {
    switch (step.kind) {
      case Kind::Producer: return add_node(step, in);
      case Kind::Operand: slot(step.out) = item_of(step, sketch.nodes[in].operands); return;
      case Kind::Operands: slot(step.out) = fresh({.items = sketch.nodes[in].operands}); return;
      case Kind::Results: {
        const int node = sketch[in].node;
        require(node >= 0, Outcome::TooHard);
        if (node >= 0) slot(step.out) = sketch.nodes[node].results = fresh({.node = node});
        return;
      }
      case Kind::User:
      case Kind::OtherAttributes: slot(step.out) = fresh(); return;
      case Kind::OpOf: slot(step.out) = sketch.nodes[in].op; return;
      case Kind::Attribute: sketch.nodes[in].attributes.emplace_back(step.names[0], slot(step.out) = fresh()); return;
      case Kind::NoOtherAttributes: sketch.nodes[in].takes_other_attributes = false; return;
      case Kind::AsList: slot(step.out) = in; return;
      case Kind::Length: return set_length(step, in);
      case Kind::Item:
      case Kind::Sublist:
      case Kind::Split: return take_part(step, in);
      case Kind::Member: slot(step.out) = member_of(in, step.member); return;
      case Kind::Present: return require(!sketch[in].is_absent);
      case Kind::Constant: sketch[in].is_constant = true; return;
      case Kind::Unify:
        if (in != kNoTerm && slot(step.out) != kNoTerm) return merge(slot(step.out), in);
        if (in != kNoTerm) slot(step.out) = in;
        return;
      case Kind::Equals:
      case Kind::Approximates:
        require(!reads_variables(*step.code), Outcome::TooHard);
        sketch[in].is_off = step.kind == Kind::Approximates && choices_.pick(2) == 1;
        return pin(in, *step.code);
      case Kind::Evaluate:
        slot(step.out) = step.code->is(Code::Kind::Load) ? slot(step.code->slot) : kNoTerm;
        return require(slot(step.out) != kNoTerm, Outcome::TooHard);
      case Kind::Check: return assume(*step.code);
      case Kind::NewGroup: ++group_; return;
      case Kind::Commute:
      case Kind::Let: return;
      default: return follow(step, in);
    }
  }

  void add_node(const Step& step, TermId value) {
    const Op* op = step.ops.empty() ? nullptr : step.ops[choices_.pick(step.ops.size())];
    require(!sketch[value].is_absent);
    require(sketch[value].node < 0, Outcome::TooHard);
    // The op of an `is` may or may not be a node that the pattern has already.
    for (const SketchedNode& other : sketch.nodes) {
      require(other.group == group_ || sketch[other.op].op != op, Outcome::TooHard);
    }
    size_t low = step.low;
    size_t high = step.high;
    if (op != nullptr && op->is_declared()) {
      high = std::min(high, op->definition().most_operands());
      low = std::max({low, op->definition().fewest_operands(),
                      std::min<size_t>(high, op->definition().most_operands() == SIZE_MAX ? 1 : 0)});
    }
    slot(step.out) = sketch[value].node = static_cast<int>(sketch.nodes.size());
    sketch.nodes.push_back({.op = fresh({.op = op}), .operands = fresh_terms(pick_length(low, high)), .group = group_});
  }

  // The last item is there, or the list would be shorter.
  TermId item_of(const Step& step, const std::vector<TermId>& items) {
    const size_t index = step.low < 0 ? items.size() + step.low : step.low;
    require(step.optional || index < items.size());
    if (index >= items.size()) return fresh({.is_absent = true});
    if (step.optional && index + 1 < items.size() && choices_.pick(2) == 1) sketch[items[index]].is_absent = true;
    return items[index];
  }

  void set_length(const Step& step, TermId list) {
    if (!sketch[list].items) {
      const int node = sketch[list].node;
      const bool are_results = node >= 0 && sketch.nodes[node].results == list;
      const std::vector<TermId> items = fresh_terms(pick_length(std::max(step.low, are_results ? 1 : 0), step.high));
      for (int i = 0; are_results && i < std::ssize(items); ++i) sketch[items[i]] = {.node = node, .result = i};
      sketch[list].items = items;
    }
    require(std::ssize(*sketch[list].items) >= step.low && std::ssize(*sketch[list].items) <= step.high);
  }

  void take_part(const Step& step, TermId list) {
    if (list == kNoTerm || !sketch[list].items) return require(false, Outcome::TooHard);
    const std::vector<TermId> items = *sketch[list].items;
    const auto part = [&](ptrdiff_t from, ptrdiff_t to) {
      from = std::min(from, std::ssize(items));
      return fresh({.items = std::vector(items.begin() + from, items.begin() + std::max(from, to))});
    };
    if (step.kind == Kind::Item) {
      slot(step.out) = item_of(step, items);
    } else if (step.kind == Kind::Sublist) {
      slot(step.out) = part(step.low, std::ssize(items) - step.high);
    } else {
      const auto split = static_cast<ptrdiff_t>(choices_.pick(items.size() + 1));
      slot(step.out) = part(0, split);
      slot(step.other) = part(split, std::ssize(items));
    }
  }

  void pin(TermId term, const Code& literal) {
    const bool is_none = literal.is(Code::Kind::Constant) && literal.constant.is_none();
    require(is_none || !sketch[term].is_absent);
    if (is_none) {
      sketch[term].is_absent = true;
    } else if (sketch[term].literal == nullptr) {
      sketch[term].literal = &literal;
    }
  }

  void assume(const Code& condition) {
    if (!condition.is(Code::Kind::Equal) || !condition.args[1].is(Code::Kind::Constant)) return;
    const Code& left = condition.args[0];
    const bool is_member = left.is(Code::Kind::Member) && (left.member == Member::DType || left.member == Member::Rank);
    const Code& variable = is_member ? left.args[0] : left;
    const TermId term = variable.is(Code::Kind::Load) ? slot(variable.slot) : kNoTerm;
    if (term == kNoTerm || condition.args[1].constant.is_none()) return;
    const auto is_attribute = [&](const SketchedNode& node) {
      return std::ranges::any_of(node.attributes, [&](const auto& attribute) { return attribute.second == term; });
    };
    if (is_member || std::ranges::any_of(sketch.nodes, is_attribute)) {
      pin(is_member ? member_of(term, left.member) : term, condition.args[1]);
    }
  }

  void follow(const Step& step, TermId in) {
    const auto jump_if = [&](bool jumps) { step_ = &step + (jumps ? step.jump : 1); };
    switch (step.kind) {
      case Kind::Try: return jump_if(choices_.pick(2) == 1);
      case Kind::Jump: return jump_if(true);
      case Kind::JumpIfBound: return jump_if(in != kNoTerm);
      case Kind::JumpIfAbsent: return jump_if(in == kNoTerm || sketch[in].is_absent);
      case Kind::LoopBegin:
        require(sketch[in].items.has_value(), Outcome::TooHard);
        slot(step.other) = 0;
        for (const LoopVariable& variable : step.loop) {
          slot(variable.collected) = fresh({.items = std::vector<TermId>()});
        }
        return;
      case Kind::LoopNext:
        if (slot(step.other) == std::ssize(*sketch[in].items)) return jump_if(true);
        return start_item(step, in, slot(step.other));
      case Kind::LoopEnd:
        for (const LoopVariable& variable : step.loop) {
          const TermId item = slot(variable.item) == kNoTerm ? fresh({.is_absent = true}) : slot(variable.item);
          sketch[slot(variable.collected)].items->push_back(item);
        }
        ++slot(step.other);
        return jump_if(true);
      case Kind::Call: return call(step, in);
      case Kind::Return: {
        const Frame callee = std::move(frames_.back());
        frames_.pop_back();
        for (Slot i = 0; i < callee.call->callee->parameter_count; ++i) {
          const TermId parameter = callee.slots[Plan::kFirstParameter + i];
          slot(callee.call->out + i) = parameter == kNoTerm ? fresh({.is_absent = true}) : parameter;
        }
        step_ = callee.call + 1;
        return;
      }
      default: return require(false, Outcome::TooHard);
    }
  }

  void start_item(const Step& step, TermId list, int index) {
    for (const LoopVariable& variable : step.loop) {
      const TermId bound = slot(variable.list);
      require(bound == kNoTerm || sketch[bound].items, Outcome::TooHard);
      require(bound == kNoTerm || !sketch[bound].items || sketch[bound].items->size() == sketch[list].items->size());
      if (outcome_ != Outcome::Done) return;
      slot(variable.item) = bound == kNoTerm ? kNoTerm : (*sketch[bound].items)[index];
    }
    slot(step.out) = (*sketch[list].items)[index];
  }

  void call(const Step& step, TermId subject) {
    constexpr int kMostRecursions = 4;
    const auto is_of_callee = [&](const Frame& frame) {
      return frame.call != nullptr && frame.call->callee == step.callee;
    };
    require(std::ranges::count_if(frames_, is_of_callee) <= kMostRecursions);
    frames_.push_back({&step, std::vector(step.callee->frame_size, kNoTerm)});
    slot(step.callee->subject) = subject;
    step_ = step.callee->steps.data();
  }

  Choices& choices_;
  const Step* step_;
  std::vector<Frame> frames_;
  Outcome outcome_ = Outcome::Done;
  int group_ = 0;
};

}  // namespace

bool reads_variables(const Code& code) {
  return code.is(Code::Kind::Load) || std::ranges::any_of(code.args, reads_variables);
}

Sketches sketch(const Plan& plan) {
  constexpr int kMostWays = 128;
  Sketches sketches;
  Choices choices;
  for (int ways = 0; ways < kMostWays; ++ways) {
    Sketcher sketcher(plan, choices);
    const Sketcher::Outcome outcome = sketcher.run();
    if (outcome == Sketcher::Outcome::Done) sketches.all.push_back(std::move(sketcher.sketch));
    if (outcome == Sketcher::Outcome::TooHard) sketches.is_complete = false;
    if (!choices.advance()) return sketches;
  }
  sketches.is_complete = false;
  return sketches;
}

}  // namespace rw::author

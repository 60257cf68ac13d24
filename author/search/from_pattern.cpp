#include "author/search/from_pattern.h"

#include <absl/strings/numbers.h>

#include "engine/compile/expression_compiler.h"
#include "engine/compile/pattern_compiler.h"
#include "engine/eval/operators.h"

namespace rw::search {
namespace {

using Kind = Syntax::Kind;
using Refs = std::vector<Ref>;

// The names of the rule, or of one use of a named pattern.
struct Frame {
  const Module* module = nullptr;
  Frame* caller = nullptr;
  int depth = 0;
  std::map<std::string_view, const Syntax*> arguments;  // in the caller's terms
  std::map<std::string_view, const Syntax*> lines;      // those that assign to each name
  std::map<std::string_view, Refs> values;
  std::map<std::string_view, Setting> settings;
  std::map<std::string_view, const Op*> ops;
};

// What is asked of the value that a pattern stands for.
struct Place {
  const OperandDefinition* operand = nullptr;
  bool is_first = true;
  bool is_const = false;
  const Syntax* type = nullptr;
  size_t results = 1;
};

// Its members throw Undefined where they find no way on.
class Guess {
 public:
  Guess(Library& library, Chance& chance)
      : library_(library), chance_(chance), dice_(chance.dice), graph_(library.dialect()), evaluator_(library, graph_) {
    graph_.add_scope(Scope::Kind::Entry);
    // Equal extents fit most ops.
    data_ = {.dtype = DType::F32, .ranked = true};
    data_.shape.assign(dice_.among({1, 2, 2, 3, 4, 4}), 2);
  }

  Sketch of_rule(const Module& module, const Syntax& rule) {
    Frame frame{.module = &module};
    const Syntax& match = *rule.find(Kind::Match);
    for (const Syntax* line : match.children) {
      for (size_t i = 0; line->size() > 1 && i < (*line)[0].size(); ++i) {
        frame.lines[target_name((*line)[0][i]).text()] = line;
      }
    }
    for (const Syntax* line : match.children) add_line(*line, frame);
    const std::vector<Ref*> places = reads(sketch_);
    Refs unread;
    for (const Call& call : sketch_.calls) {
      std::ranges::copy_if(call.results, std::back_inserter(unread), [&](Ref result) {
        return std::ranges::none_of(places, [&](const Ref* place) { return *place == result; });
      });
    }
    std::ranges::copy(unread, std::back_inserter(sketch_.outputs));
    if (sketch_.calls.empty() || sketch_.outputs.empty()) throw Undefined("it has no op");
    prune(sketch_);
    sketch_.dialect = library_.dialect();
    return std::move(sketch_);
  }

 private:
  void add_line(const Syntax& line, Frame& frame) {
    if (std::ranges::count(done_, &line) > 0) return;
    done_.push_back(&line);
    const std::span<const Syntax* const> targets =
        line.size() > 1 ? line[0].children : std::span<const Syntax* const>();
    const bool has_star = std::ranges::any_of(targets, [](const Syntax* target) { return target->is(Kind::Star); });
    Place place{.results = std::max<size_t>(targets.size(), 1) + (has_star ? dice_.among({0, 1, 1, 1}) : 0)};
    if (targets.size() == 1 && targets[0]->is(Kind::Typed)) constrain(*targets[0], place);
    const Refs made = values(line.back()[0], place, frame);
    auto next = made.begin();
    for (size_t i = 0; i < targets.size() && made.size() == place.results; ++i) {
      const auto end = next + static_cast<ptrdiff_t>(targets[i]->is(Kind::Star) ? made.size() + 1 - targets.size() : 1);
      frame.values[target_name(*targets[i]).text()].assign(std::exchange(next, end), end);
    }
  }

  const Syntax& one_of(const Syntax& pattern) {
    std::vector<const Syntax*> choices;
    const Syntax* rest = &pattern;
    for (; rest->is(Kind::Alternative); rest = &(*rest)[0]) choices.push_back(&(*rest)[1]);
    choices.push_back(rest);
    return *dice_.pick(choices);
  }

  // What the expression gives, unless it has variables or is a pattern.
  std::optional<Datum> evaluated(const Syntax& syntax, const Frame& frame, const Op* op = nullptr,
                                 std::string_view attribute = {}) {
    if (syntax.is(Kind::Call) && syntax[0].is_name("approx")) return evaluated(syntax[1], frame);
    ExpressionCompiler compiler(library_, *frame.module);
    compiler.may_make_ops = false;
    std::vector<std::string_view> names;
    collect_names(syntax, names);
    if (!std::ranges::all_of(names, [&](auto name) { return is_capitalised(name) || compiler.is_global(name); })) {
      return std::nullopt;
    }
    const Code code = compiler.compile_attribute(syntax, std::span(&op, op == nullptr ? 0 : 1), attribute);
    evaluator_.reset(compiler.variables.frame_size());
    return evaluator_.evaluate(code);
  }

  static void constrain(const Syntax& typed, Place& place) {
    place.is_const = place.is_const || typed[1].is(Kind::Token);
    if (!typed.back().is(Kind::Token)) place.type = &typed.back();
  }

  void narrow(const Syntax& stated, Type& type) {
    const Syntax& syntax = one_of(stated);
    if (syntax.is(Kind::Index) || syntax.is(Kind::Call)) narrow(syntax[0], type);
    if (syntax.is(Kind::Name)) type.dtype = dtype_named(syntax.text()).value_or(type.dtype);
    if (syntax.is(Kind::Call) ||
        (syntax.is(Kind::Name) && bits(type.dtype) == 8 && is_integer(type.dtype) && dice_.one_in(2))) {
      type.quantization = std::make_shared<const Quantization>(Quantization{{0.05F}, {0}});
    }
    if (!syntax.is(Kind::Index) && !syntax.is(Kind::List)) return;
    type.shape.clear();
    for (const Syntax* extent : syntax.children.subspan(syntax.is(Kind::Index) ? 1 : 0)) {
      int64_t size = 0;
      type.shape.insert(type.shape.end(), extent->is(Kind::Star) ? dice_.below(3) : 1,
                        absl::SimpleAtoi(std::string(extent->text()), &size) ? size : 2);
    }
  }

  Ref fresh(const Place& place) {
    Type type = data_;
    type.dtype = fixed_dtype(place.operand).value_or(type.dtype);
    const bool is_index = fixed_dtype(place.operand) && is_integer(type.dtype);
    if (place.type != nullptr) narrow(*place.type, type);
    if (!place.is_const && !is_index && (place.is_first || dice_.one_in(2))) {
      if (sketch_.terms.empty()) data_ = type;
      return sketch_.add_input(type);
    }
    if (place.type == nullptr || is_index) return sketch_.add(invent_constant(place.operand, data_, chance_));
    return sketch_.add({.role = Term::Role::Random, .stated = Term::Stated::All, .type = type});
  }

  Refs named(std::string_view name, const Place& place, Frame& frame, size_t count) {
    if (frame.lines.contains(name)) add_line(*frame.lines[name], frame);
    if (name != "_" && frame.values.contains(name)) return frame.values[name];
    if (frame.arguments.contains(name)) {
      Refs refs = values(*frame.arguments[name], place, *frame.caller);
      return frame.values[name] = std::move(refs);
    }
    Refs refs(count);
    for (Ref& ref : refs) ref = fresh(place);
    return frame.values[name] = refs;
  }

  Refs starred(const Syntax& list, const Place& place, Frame& frame) {
    const bool is_open = place.operand != nullptr && place.operand->variadic;
    const size_t count = is_open ? dice_.among({0, 1, 2, 2}) : place.operand == nullptr ? 0 : dice_.below(2);
    if (list.is(Kind::Name)) return named(list.text(), place, frame, count);
    if (!list.is(Kind::List) || list.size() != 1 || !list[0].is(Kind::Comprehension)) throw Undefined("another list");
    const Syntax& loop = list[0][1];
    const bool is_made = frame.lines.contains(loop[1].text());
    const Refs items = is_made ? named(loop[1].text(), place, frame, 0) : Refs(2);
    Refs all;
    for (const Ref item : items) {
      for (const Syntax* name : loop[0].children) frame.values.erase(name->text());
      if (is_made) frame.values[loop[0][0].text()] = {item};
      std::ranges::copy(values(list[0][0], place, frame), std::back_inserter(all));
    }
    return all;
  }

  Refs values(const Syntax& syntax, Place place, Frame& frame) {
    switch (syntax.kind) {
      case Kind::Alternative: return values(one_of(syntax), place, frame);
      case Kind::Optional: return dice_.one_in(2) ? Refs{kAbsent} : values(syntax[0], place, frame);
      case Kind::Star: return starred(syntax[0], place, frame);
      case Kind::Typed: constrain(syntax, place); return values(syntax[0], place, frame);
      case Kind::Bind:
        if (!frame.values.contains(syntax[0].text())) {
          Refs refs = values(syntax[1], place, frame);
          frame.values[syntax[0].text()] = std::move(refs);
        }
        return frame.values[syntax[0].text()];
      case Kind::Call:
        if (!syntax[0].is_name("approx")) return called(syntax, place, frame);
        break;
      default: break;
    }
    if (const std::optional<Datum> value = evaluated(syntax, frame)) {
      if (value->is_none()) return {kAbsent};
      Term term = literal(as_tensor(evaluator_, *value));
      term.is_index = fixed_dtype(place.operand) && !term.is_real();
      return {sketch_.add(std::move(term))};
    }
    place.is_const = place.is_const || !syntax.is(Kind::Name);
    return named(syntax.is(Kind::Name) ? syntax.text() : "_", place, frame, 1);
  }

  const Op& op_for(const Syntax& callee, Frame& frame) {
    if (callee.text()[0] != '$') return library_.op(*frame.module, one_of(callee));
    const Op*& op = frame.ops[callee.text()];
    const Vocabulary& known = chance_.vocabulary;
    if (op == nullptr && known.tagged_ops.empty()) throw Undefined("no op is known");
    if (op == nullptr) op = known.ops.empty() || dice_.one_in(4) ? dice_.pick(known.tagged_ops) : dice_.pick(known.ops);
    return *op;
  }

  void add_setting(const Syntax& stated, const AttributeDefinition& attribute, Call& call, Frame& frame) {
    const Syntax& syntax = one_of(stated.is(Kind::Bind) ? stated[1] : stated);
    if (const std::optional<Datum> value = evaluated(syntax, frame, call.op, attribute.name)) {
      // One number stands for a list of any length, which as a rule is the default.
      if (value->is_none() || (attribute.type.is_list && value->is_number())) return;
      call.settings.push_back(setting_of(graph_, attribute.name, &attribute, *value));
    } else if (syntax.text() != "_" && frame.settings.contains(syntax.text())) {
      call.settings.emplace_back(frame.settings[syntax.text()]).name = attribute.name;
    } else if (auto setting = invent_setting(*call.op, attribute, data_.shape, chance_)) {
      setting->is_given = !attribute.default_value || !dice_.one_in(3);
      call.settings.push_back(frame.settings[syntax.text()] = *setting);
    }
  }

  void add_settings(const Syntax& syntax, Call& call, Frame& frame) {
    for (const AttributeDefinition& attribute : call.op->definition().attributes) {
      if (attribute.derived) continue;
      const auto stated = std::ranges::find_if(syntax.children, [&](const Syntax* argument) {
        return argument->is(Kind::Keyword) && (*argument)[0].text() == attribute.name;
      });
      if (stated != syntax.children.end()) {
        add_setting((**stated)[1], attribute, call, frame);
      } else if (auto setting = attribute.default_value ? std::nullopt
                                                        : invent_setting(*call.op, attribute, data_.shape, chance_)) {
        call.settings.push_back(*setting);
      }
    }
  }

  Refs expanded(const Syntax& syntax, const Declaration& pattern, const Place& place, Frame& frame) {
    constexpr int kDeepest = 6;
    constexpr size_t kMostCalls = 64;
    if (frame.depth == kDeepest || sketch_.calls.size() > kMostCalls) throw Undefined("the pattern keeps recurring");
    Frame inner{.module = pattern.module, .caller = &frame, .depth = frame.depth + 1};
    for (size_t i = 1; i < syntax.size(); ++i) inner.arguments[(*pattern.syntax)[1][i - 1].text()] = &syntax[i];
    return values(pattern.syntax->back(), place, inner);
  }

  Refs called(const Syntax& syntax, const Place& place, Frame& frame) {
    const Declaration* declared = library_.find(*frame.module, syntax[0].text());
    if (declared != nullptr && declared->is(Kind::Pattern)) return expanded(syntax, *declared, place, frame);
    if (syntax[0].is(Kind::Optional) && dice_.one_in(2)) return values(syntax[1], place, frame);
    Call call{.op = &op_for(syntax[0].is(Kind::Optional) ? syntax[0][0] : syntax[0], frame)};
    if (call.op->is(Trait::Input)) return {fresh({.type = place.type})};
    const OpDefinition& definition = call.op->definition();
    const auto next_place = [&](size_t left) {
      return Place{definition.operand_at(call.operands.size(), call.operands.size() + left), call.operands.empty()};
    };
    std::vector<const Syntax*> operands;
    std::ranges::copy_if(syntax.children.subspan(1), std::back_inserter(operands),
                         [](const Syntax* item) { return !item->is(Kind::Keyword) && !item->is(Kind::DoubleStar); });
    for (size_t i = 0; i < operands.size(); ++i) {
      std::ranges::copy(values(*operands[i], next_place(operands.size() - i), frame),
                        std::back_inserter(call.operands));
    }
    while (call.operands.size() < definition.fewest_operands()) call.operands.push_back(fresh(next_place(1)));
    if (call.op->is(Trait::Output)) {
      if (call.operands[0] != kAbsent) sketch_.outputs.push_back(call.operands[0]);
      return {};
    }
    add_settings(syntax, call, frame);
    for (size_t i = 0; i < place.results; ++i) call.results.push_back(sketch_.add({.role = Term::Role::Result}));
    return sketch_.calls.emplace_back(std::move(call)).results;
  }

  Library& library_;
  Chance& chance_;
  Dice& dice_;
  Graph graph_;
  Evaluator evaluator_;
  Type data_;  // of the first input
  Sketch sketch_;
  std::vector<const Syntax*> done_;
};

}  // namespace

std::optional<Sketch> sketch_from_pattern(Library& library, const Module& module, const Syntax& rule, Chance& chance) {
  try {
    return Guess(library, chance).of_rule(module, rule);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace rw::search

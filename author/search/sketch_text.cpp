// Writes a sketch as a person would: in the short form, unless some value needs a name.
#include <absl/strings/numbers.h>
#include <fmt/ranges.h>

#include <cmath>
#include <set>

#include "author/search/sketch.h"
#include "dsl/text.h"
#include "engine/text/notation.h"

namespace rw::search {
namespace {

using Role = Term::Role;
using Stated = Term::Stated;
using Texts = std::vector<std::string>;

constexpr size_t kLineWidth = 110;

std::string listed(const Texts& items) { return fmt::to_string(fmt::join(items, ", ")); }

// The fewest digits that read back as this number, in a type of that width. The parser reads by way of a double.
std::string real_text(double number, bool is_double) {
  if (std::isnan(number)) return "inf - inf";
  std::string text = fmt::format("{}", static_cast<float>(number));
  double read = 0;
  if (is_double || !absl::SimpleAtod(text, &read) || static_cast<float>(read) != static_cast<float>(number)) {
    text = fmt::format("{}", number);
  }
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string number_text(const Term& term, Number number) {
  const DType dtype = term.type.dtype;
  if (term.is_real()) return real_text(static_cast<double>(number), dtype == DType::F64 || bits(dtype) > 32);
  if (dtype == DType::Bool) return number != 0 ? "true" : "false";
  if (number <= INT64_MIN) return fmt::format("{} - 1", INT64_MIN + 1);
  return std::to_string(static_cast<int64_t>(std::min<Number>(number, INT64_MAX)));
}

std::string nested_text(const Term& term, std::span<const Number> numbers, std::span<const int64_t> shape) {
  if (shape.empty()) return number_text(term, numbers[0]);
  Texts rows;
  for (int64_t row = 0; row < shape[0]; ++row) {
    const size_t width = numbers.size() / shape[0];
    rows.push_back(nested_text(term, numbers.subspan(row * width, width), shape.subspan(1)));
  }
  return "[" + listed(rows) + "]";
}

std::string literal_text(const Term& term) {
  constexpr size_t kMostRepeated = 4;
  const Shape& shape = term.type.shape;
  const bool is_filled = is_uniform(term) && term.numbers.size() > kMostRepeated && !term.is_index;
  if (!is_filled && (!term.numbers.empty() || shape.size() == 1)) return nested_text(term, term.numbers, shape);
  return fmt::format("full([{}], {})", fmt::join(shape, ", "), number_text(term, is_filled ? term.numbers[0] : 0));
}

std::string elements_text(const Type& type) {
  const Quantization* quantization = type.quantization.get();
  if (quantization == nullptr) return std::string(name_of(type.dtype));
  Texts scales;
  for (const float scale : quantization->scale) scales.push_back(real_text(scale, false));
  const std::vector<int64_t>& zeros = quantization->zero_point;
  const bool has_one_zero = std::ranges::count(zeros, zeros[0]) == std::ssize(zeros);
  const std::string zero = has_one_zero ? std::to_string(zeros[0]) : fmt::format("[{}]", fmt::join(zeros, ", "));
  if (!quantization->per_axis()) return fmt::format("{}({}, {})", name_of(type.dtype), scales[0], zero);
  return fmt::format("{}([{}], {}, axis={})", name_of(type.dtype), listed(scales), zero, quantization->axis);
}

class Writer {
 public:
  Writer(Sketch sketch, std::set<std::string>& taken) : sketch_(std::move(sketch)), taken_(taken) {
    texts_.resize(sketch_.terms.size());
    read_counts_.resize(sketch_.terms.size());
    for (const Ref* place : reads(sketch_)) ++read_counts_[*place];
    for (const Term& term : sketch_.terms) taken_.insert(term.name);
    for (Ref ref = 0; ref < std::ssize(sketch_.terms); ++ref) add_source(ref);
    for (const Call& call : sketch_.calls) add_bodies(call);
    for (const Call& call : sketch_.calls) add_call(call);
  }

  std::string outputs() const { return listed(texts_of(sketch_.outputs)); }
  std::string arrow() const { return sketch_.outputs.size() == 1 ? outputs() : "(" + outputs() + ")"; }
  std::string block(std::string_view keyword) const {
    if (lines.empty()) return fmt::format("  {} {{ return {} }}\n", keyword, outputs());
    return fmt::format("  {} {{\n    {}\n    return {}\n  }}\n", keyword, fmt::join(lines, "\n    "), outputs());
  }

  Texts parameters;
  Texts lines;

 private:
  std::string fresh_name(std::string_view stem) {
    std::string name(stem);
    for (int suffix = 2; !taken_.insert(name).second; ++suffix) name = fmt::format("{}{}", stem, suffix);
    return name;
  }

  Texts texts_of(std::span<const Ref> refs) const {
    Texts texts;
    for (const Ref ref : refs) texts.push_back(ref == kAbsent ? "none" : texts_[ref]);
    return texts;
  }

  std::string type_text(const Type& type) {
    constexpr std::string_view kLetters = "nmkhw";
    Texts extents;
    for (const int64_t extent : type.shape) {
      if (!is_symbol(extent)) {
        extents.push_back(extent == kAnyExtent ? "_" : std::to_string(extent));
        continue;
      }
      const size_t place = symbols_.try_emplace(extent, symbols_.size()).first->second;
      extents.push_back(quote(place < kLetters.size() ? std::string(1, kLetters[place]) : fmt::format("n{}", place)));
    }
    return elements_text(type) + (type.ranked ? "[" + listed(extents) + "]" : "");
  }

  void add_source(Ref ref) {
    const Term& term = sketch_.terms[ref];
    const bool is_named = term.stated != Stated::Nothing || read_counts_[ref] > 1;
    std::string& text = texts_[ref];
    if (term.role == Role::Input) {
      text = term.name;
      parameters.push_back(fmt::format("{}: {}", text, type_text(term.type)));
    } else if (term.role == Role::Random) {
      text = is_named ? fresh_name("w") : fmt::format("random({})", type_text(term.type));
      if (is_named) parameters.push_back(fmt::format("{}: const {}", text, type_text(term.type)));
    } else if (term.role == Role::Literal) {
      text = is_named ? fresh_name("c") : literal_text(term);
      if (is_named) lines.push_back(fmt::format("{}: {} = {}", text, type_text(term.type), literal_text(term)));
    }
  }

  void add_bodies(const Call& call) {
    for (const Setting& setting : call.settings) {
      if (!setting.body || setting.body->inputs.empty()) continue;
      const std::string& name = bodies_[&setting] = fresh_name("body");
      Texts types;
      for (const Ref input : setting.body->inputs) {
        texts_[input] = fmt::format("{}.inputs[{}]", name, types.size());
        types.push_back(type_text(sketch_.terms[input].type));
      }
      lines.push_back(fmt::format("let {} = subgraph({})", name, listed(types)));
    }
  }

  std::string setting_text(const Setting& setting) const {
    if (setting.body) {
      return fmt::format("returning({}, [{}])", bodies_.contains(&setting) ? bodies_.at(&setting) : "subgraph()",
                         listed(texts_of(setting.body->outputs)));
    }
    if (!setting.word.empty()) return setting.word;
    if (setting.value.stated == Stated::Nothing) return literal_text(setting.value);
    return fmt::format("cast({}, {})", literal_text(setting.value), name_of(setting.value.type.dtype));
  }

  std::string target_text(Ref ref) {
    const Term& term = sketch_.terms[ref];
    texts_[ref] = term.name.empty() ? fresh_name("t") : term.name;
    if (term.stated == Stated::Nothing) return texts_[ref];
    return texts_[ref] + ": " + (term.stated == Stated::All ? type_text(term.type) : elements_text(term.type));
  }

  void add_call(const Call& call) {
    Texts arguments = texts_of(call.operands);
    while (!arguments.empty() && arguments.back() == "none") arguments.pop_back();
    for (const Setting& setting : call.settings) {
      if (setting.is_given) arguments.push_back(setting.name + "=" + setting_text(setting));
    }
    std::string text = fmt::format("{}({})", op_notation(sketch_.dialect, call.op->name()), listed(arguments));
    if (call.results.size() == 1 && !call.op->is(Trait::Writes) && !call.op->is(Trait::Reads)) {
      const Ref result = call.results[0];
      const Term& term = sketch_.terms[result];
      if (read_counts_[result] == 1 && term.stated == Stated::Nothing && term.name.empty() &&
          text.size() < kLineWidth) {
        texts_[result] = std::move(text);
        return;
      }
    }
    Texts targets;
    for (const Ref result : call.results) targets.push_back(target_text(result));
    lines.push_back(targets.empty() ? text : listed(targets) + " = " + text);
  }

  Sketch sketch_;
  std::set<std::string>& taken_;
  Texts texts_;  // how each term is referred to
  std::vector<int> read_counts_;
  std::map<int64_t, size_t> symbols_;
  std::map<const Setting*, std::string> bodies_;
};

}  // namespace

std::string test_text(const Sketch& given, std::string_view title, const Sketch* expected) {
  std::set<std::string> taken;
  const Writer before(given, taken);
  const std::optional<Writer> after = expected == nullptr ? std::nullopt : std::make_optional<Writer>(*expected, taken);
  const std::string head =
      fmt::format("test {}{}({})", quote(title), given.opset == 0 ? "" : fmt::format(" [opset={}] ", given.opset),
                  listed(before.parameters));
  if (!before.lines.empty() || (after && !after->lines.empty())) {
    return fmt::format("{} {{\n{}{}}}\n", head, before.block("given"),
                       after ? after->block("expect") : "  expect unchanged\n");
  }
  const std::string rest = fmt::format("{} => {}\n", before.arrow(), after ? after->arrow() : "unchanged");
  return head + (head.size() + rest.size() > kLineWidth ? ":\n  " : ": ") + rest;
}

}  // namespace rw::search

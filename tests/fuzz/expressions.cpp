#include "tests/fuzz/expressions.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/eval/operators.h"
#include "engine/passes/passes.h"

namespace rw::fuzz {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kLiterals =
    "none true 0 1 -1 2 3 70 0.5 inf 9223372036854775807 '' 'image' 'sub' f32 i8 bool string [] [[]] [0] [1,0] [-1,3] "
    "[2,3] [none] ['n',1] [[1,2],[3]] [[0,1],[1,0]] [['a','b']] zeros([0]) zeros([2,0],i32) ones([2,3]) custom.B graph "
    "graph.inputs graph.outputs[0] graph.inputs[0].name graph.outputs[0].name";
// What the rule below binds.
constexpr std::string_view kBound = "x k q u absent y body attrs x.shape x.shape[0] u.rank [x,k] x.type q.type";
constexpr std::string_view kOperators = "+ - * / // % ** @ < == in and ??";
constexpr auto kPlaces = std::to_array<std::string_view>(
    {"where known({0}) replace {{ y = B(x) }}", "where {0} replace {{ y = B(x) }}",
     "let a, b = {0}\nreplace {{ y = B(a, b) }}", "replace {{ y = {0} }}", "replace {{ y = B(x, {0}) }}",
     "replace {{ y = B(x, *{0}) }}", "replace {{ y = B(x, a={0}) }}", "replace {{ y = B(x, **{0}) }}",
     "replace {{ t: like({0}) = B(x)\ny = B(t) }}"});

constexpr std::string_view kFile = R"(dialect custom
op A(x, k, q, u, absent?, body: graph, **others) -> x
op B(x, *others, **attributes) -> x
op Vague(x) -> like(x, shape=unknown)
rule r [once] {{
  match {{ y = A(x, k: const, q: const, u, absent?, body=body, **attrs) }}
  {}
}}
test "t"(x: f32["n", 3], k: const f32[2, 3], q: const i8(0.5, 1)[3]):
  A(x, k, q, Vague(x), body=returning(subgraph(), [B(x)]), n=3) => unchanged
)";

class Speller {
 public:
  explicit Speller(std::string_view choices) : choices_(choices) {}

  std::string file() {
    is_in_rule_ = choose(8) > 0;
    if (is_in_rule_) {
      const std::string_view place = pick(kPlaces);
      return fmt::format(kFile, fmt::format(fmt::runtime(place), expression()));
    }
    const char* dialect = choose(2) == 0 ? "onnx" : "tflite";
    return fmt::format("dialect {}\nrun {}\n", dialect, call(pick(all_passes()).signature));
  }

 private:
  size_t choose(size_t count) {
    if (choices_.empty()) return 0;
    const auto byte = static_cast<unsigned char>(choices_.front());
    choices_.remove_prefix(1);
    return byte % count;
  }
  template <typename Range>
  Range::value_type pick(const Range& range) {
    return range[choose(range.size())];
  }
  std::string pick_word(std::string_view words) { return pick<Words>(absl::StrSplit(std::string(words), ' ')); }

  std::string call(const Function& function) {
    const Words parameters = absl::StrSplit(std::string(function.parameters), ' ', absl::SkipEmpty());
    Words arguments;
    bool go_by_name = false;
    for (const std::string& parameter : parameters) {
      go_by_name = go_by_name || parameter.ends_with('?');
      const std::string name = go_by_name ? parameter.substr(0, parameter.find('?')) + "=" : "";
      const size_t count = parameter.starts_with('*') ? choose(3) : parameter.ends_with('?') ? choose(2) : 1;
      for (size_t i = 0; i < count; ++i) arguments.push_back(name + expression());
    }
    return fmt::format("{}({})", function.name, fmt::join(arguments, ", "));
  }

  // Once the choices run out, it is `none`.
  std::string expression() {
    const size_t form = choose(16);
    if (form < 8) return pick_word(form >= 4 && is_in_rule_ ? kBound : kLiterals);
    if (form < 11) {
      const auto groups = all_functions();
      return call(pick(pick(groups)));
    }
    const std::string first = expression();
    if (form == 11) return fmt::format("({}).{}", first, pick(member_names()).name);
    const std::string second = expression();
    if (form == 12) return fmt::format("({} {} {})", first, pick_word(kOperators), second);
    const Words forms = {"({})[{}]", "({})[{}:]", "({})[::{}]",      "({})[:, {}]",
                         "[{}, {}]", "[*{}, {}]", "[{} for i in {}]"};
    return fmt::format(fmt::runtime(pick(forms)), first, second);
  }

  std::string_view choices_;
  bool is_in_rule_ = false;
};

}  // namespace

std::string rules_from(std::string_view choices) {
  constexpr size_t kMostChoices = 48;
  return Speller(choices.substr(0, kMostChoices)).file();
}

}  // namespace rw::fuzz

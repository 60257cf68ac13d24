#include "adapters/darknet/cfg.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <tao/pegtl.hpp>

#include "adapters/adapter.h"
#include "dsl/text.h"

namespace rw::darknet {
namespace {

namespace peg = tao::pegtl;

struct Blanks : peg::star<peg::blank> {};
struct LineEnd : peg::sor<peg::string<'\r', '\n'>, peg::one<'\r', '\n'>> {};
struct Rest : peg::star<peg::not_one<'\r', '\n'>> {};
struct Comment : peg::seq<peg::one<'#', ';'>, Rest> {};
struct SectionName : peg::plus<peg::sor<peg::identifier_other, peg::one<'-', '.'>>> {};
struct Header : peg::seq<peg::one<'['>, Blanks, SectionName, Blanks, peg::one<']'>, Blanks> {};
struct Key : peg::plus<peg::not_one<'=', '[', '#', ';', '\r', '\n'>> {};
struct Text : peg::star<peg::not_one<'#', ';', '\r', '\n'>> {};
struct Option : peg::seq<Key, peg::one<'='>, Text> {};
struct Content
    : peg::seq<Blanks, peg::opt<peg::sor<Header, Option>>, peg::opt<Comment>, peg::at<peg::sor<LineEnd, peg::eof>>> {};
struct Unreadable : Rest {};
struct File
    : peg::seq<peg::opt<peg::utf8::bom>, peg::until<peg::eof, peg::sor<Content, Unreadable>, peg::opt<LineEnd>>> {};
struct Start : peg::seq<peg::opt<peg::utf8::bom>, peg::star<Blanks, peg::opt<Comment>, LineEnd>, Blanks, peg::one<'['>,
                        Blanks, peg::at<peg::alpha>, SectionName, Blanks, peg::one<']'>> {};

constexpr std::string_view kNameOpening = "# name: \"";

bool is_blank(const Line& line) { return line.text.find_first_not_of(" \t") == std::string::npos; }
bool has_key(const Line& line) { return !line.key.empty(); }

// Darknet deletes blanks even inside a word or a number.
std::string without_blanks(std::string text) {
  std::erase_if(text, absl::ascii_isblank);
  return text;
}

Line comment_of(const Line& line) { return {.text = line.text.substr(line.comment), .comment = 0}; }

void read_name(Line& line) {
  const std::string_view text = line.text;
  if (text.size() > kNameOpening.size() + 1 && text.starts_with(kNameOpening) && text.ends_with('"') &&
      absl::CUnescape(line.text.substr(kNameOpening.size(), text.size() - kNameOpening.size() - 1), &line.value)) {
    line.key = kNameKey;
    line.comment = std::string::npos;
  }
}

class Builder {
 public:
  void add(std::string_view text) {
    line_.text = text;
    line_.number = ++count_;
    if (comment != nullptr) line_.comment = comment - text.data();
    line_.value = without_blanks(std::string(value));
    if (!line_.value.empty()) line_.key = without_blanks(std::string(key));
    if (!name.empty()) {
      std::vector<Line> above = take_comments(/*before_header=*/true);
      cfg_.sections.push_back({std::string(name), std::move(above), std::move(line_)});
    } else {
      if (!cfg_.sections.empty()) read_name(line_);
      (cfg_.sections.empty() ? cfg_.below : cfg_.sections.back().lines).push_back(std::move(line_));
    }
    line_ = {};
    name = key = value = {};
    comment = nullptr;
  }

  [[noreturn]] void reject(std::string_view text) const {
    constexpr size_t kMostShown = 60;
    throw FormatError(fmt::format("line {} is no `[section]`, `key=value` or comment: {}", count_ + 1,
                                  quote(text.substr(0, kMostShown))));
  }

  void see_line_end(std::string_view text) {
    if (count_ == 1 && text.size() == 2) cfg_.line_end = "\r\n";
  }

  Cfg finish() {
    cfg_.below = take_comments(/*before_header=*/false);
    return std::move(cfg_);
  }

  // Of the line in hand.
  std::string_view name, key, value;
  const char* comment = nullptr;

 private:
  // Comments after a section's last key are its own up to a blank line, unless they run on into the next header.
  std::vector<Line> take_comments(bool before_header) {
    if (cfg_.sections.empty()) return std::exchange(cfg_.below, {});
    std::vector<Line>& lines = cfg_.sections.back().lines;
    const auto after_keys = std::find_if(lines.rbegin(), lines.rend(), has_key).base();
    auto first = std::find_if(after_keys, lines.end(), is_blank);
    if (first == lines.end() && before_header) first = after_keys;
    std::vector<Line> taken(first, lines.end());
    lines.erase(first, lines.end());
    return taken;
  }

  Cfg cfg_;
  Line line_;
  size_t count_ = 0;
};

template <typename Rule>
struct Action {
  static void apply(const auto& input, Builder& builder) {
    const std::string_view text = input.string_view();
    if constexpr (std::is_same_v<Rule, SectionName>) builder.name = text;
    if constexpr (std::is_same_v<Rule, Key>) builder.key = text;
    if constexpr (std::is_same_v<Rule, Text>) builder.value = text;
    if constexpr (std::is_same_v<Rule, Comment>) builder.comment = text.data();
    if constexpr (std::is_same_v<Rule, Content>) builder.add(text);
    if constexpr (std::is_same_v<Rule, Unreadable>) builder.reject(text);
    if constexpr (std::is_same_v<Rule, LineEnd>) builder.see_line_end(text);
  }
};

template <typename Rule, template <typename> class Actions = peg::nothing>
bool parse(std::string_view bytes, auto&... state) {
  return peg::parse<Rule, Actions>(peg::memory_input<peg::tracking_mode::lazy>(bytes.data(), bytes.size(), ""),
                                   state...);
}

// No runtime knows comments at the end of a line. They are harmless only after a number, and without a comma.
bool is_misread(const Line& line) {
  if (line.comment == std::string::npos) return false;
  const bool is_number = !line.value.empty() && !absl::ascii_isalpha(line.value[0]);
  return !is_number || line.text.find(',', line.comment) != std::string::npos;
}

}  // namespace

Section Section::named(std::string_view name) {
  return {.name = std::string(name), .above = {Line()}, .header = {.text = fmt::format("[{}]", name)}};
}

const Line* Section::find(std::string_view key) const {
  const auto found = std::ranges::find(lines, key, &Line::key);
  return found == lines.end() ? nullptr : &*found;
}

void Section::set(std::string_view key, std::string_view value) {
  if (key == kNameKey) {
    remove(key);
    lines.insert(lines.begin(), {fmt::format("{}{}\"", kNameOpening, absl::Utf8SafeCEscape(std::string(value))),
                                 std::string(key), std::string(value)});
    return;
  }
  if (find(key) == nullptr) {
    lines.insert(std::find_if(lines.rbegin(), lines.rend(), has_key).base(),
                 {fmt::format("{}={}", key, value), std::string(key), std::string(value)});
    return;
  }
  // All of several, since OpenCV reads the last.
  for (Line& line : lines) {
    if (line.key != key) continue;
    const size_t start = line.text.find_first_not_of(" \t", line.text.find('=') + 1);
    const size_t size = line.text.substr(0, line.comment).find_last_not_of(" \t") + 1 - start;
    line.text.replace(start, size, value);
    line.value = value;
    if (line.comment != std::string::npos) line.comment += value.size() - size;
  }
}

void Section::remove(std::string_view key) {
  for (Line& line : lines) {
    if (line.key == key && line.comment != std::string::npos) line = comment_of(line);
  }
  std::erase_if(lines, [&](const Line& line) { return line.key == key; });
}

std::vector<Line> Section::comments() const {
  std::vector<Line> kept = above;
  if (header.comment != std::string::npos) kept.push_back(comment_of(header));
  for (const Line& line : lines) {
    if (line.comment != std::string::npos) kept.push_back(comment_of(line));
  }
  return std::ranges::all_of(kept, is_blank) ? std::vector<Line>() : kept;
}

bool starts_as_cfg(std::string_view bytes) { return parse<Start>(bytes); }

Cfg parse_cfg(std::string_view bytes) {
  Builder builder;
  parse<File, Action>(bytes, builder);
  return builder.finish();
}

std::string text_of(const Cfg& cfg) {
  std::string text;
  const auto add = [&](std::string_view line) { text.append(line).append(cfg.line_end); };
  const auto add_apart = [&](const Line& line) {
    add(comment_of(line).text);
    add(std::string_view(line.text).substr(0, line.text.find_last_not_of(" \t", line.comment - 1) + 1));
  };
  for (const Section& section : cfg.sections) {
    for (const Line& line : section.above) add(line.text);
    is_misread(section.header) ? add_apart(section.header) : add(section.header.text);
    for (const Line& line : section.lines) {
      // Without a value it is no key to us, but its comment would be one's value to a runtime.
      const bool has_content = line.comment > line.text.find_first_not_of(" \t");
      has_content&& is_misread(line) ? add_apart(line) : add(line.text);
    }
  }
  for (const Line& line : cfg.below) add(line.text);
  return text;
}

}  // namespace rw::darknet

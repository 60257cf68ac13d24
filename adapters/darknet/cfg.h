// The text of a `.cfg` file, as sections whose keys can be edited while all other lines stay as they are.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rw::darknet {

struct Line {
  std::string text;  // without its line end
  std::string key;   // empty for a comment or a blank line
  std::string value;
  size_t comment = std::string::npos;  // where one starts in `text`
  size_t number = 0;
};

// The format has no names, so one is kept in a comment: `# name: "scores"`. This is that line's key.
constexpr std::string_view kNameKey = "#name";

struct Section {
  std::string name;
  std::vector<Line> above;  // the comments and blank lines that lead up to it
  Line header;
  std::vector<Line> lines;

  static Section named(std::string_view name);

  // Of several, the first, as in Darknet. Null if there is none.
  const Line* find(std::string_view key) const;
  void set(std::string_view key, std::string_view value);
  void remove(std::string_view key);
  // All its comments and blank lines, for when the section itself goes.
  std::vector<Line> comments() const;
};

struct Cfg {
  std::vector<Section> sections;
  std::vector<Line> below;
  std::string_view line_end = "\n";
};

bool starts_as_cfg(std::string_view bytes);
// Throws FormatError with the line.
Cfg parse_cfg(std::string_view bytes);
std::string text_of(const Cfg& cfg);

}  // namespace rw::darknet

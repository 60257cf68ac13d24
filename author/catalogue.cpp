#include "author/catalogue.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <set>

#include "adapters/formats.h"
#include "dsl/text.h"
#include "engine/compile/library.h"

namespace rw::author {
namespace {

using Kind = Syntax::Kind;
using Lines = std::vector<std::string>;

Lines lines_of(std::string_view text) {
  Lines lines =
      absl::StrSplit(absl::StrReplaceAll(std::string(text), {{"\r\n", "\n"}, {"\r", "\n"}, {"\t", "  "}}), '\n');
  for (std::string& line : lines) line = printable(std::string(absl::StripTrailingAsciiWhitespace(line)));
  return lines;
}

// The words of some lines, without the marks that start a comment.
std::string prose(std::span<const std::string> lines) {
  Lines parts;
  for (const std::string& line : lines) {
    if (const size_t start = line.find_first_not_of("# "); start != std::string::npos) {
      parts.push_back(line.substr(start));
    }
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

bool starts_with(const std::string& line, std::string_view mark) {
  return std::string_view(line).substr(std::min(line.find_first_not_of(' '), line.size())).starts_with(mark);
}

std::string opening_comment(const Lines& lines) {
  const auto start = std::ranges::find_if_not(lines, &std::string::empty);
  return prose({start, std::find_if(start, lines.end(), [](const std::string& line) {
                  return !starts_with(line, "#") || starts_with(line, "##");
                })});
}

// A file at the top of its dialect, or one that no other imports.
bool is_pack(const StandardLibrary::File& file) {
  if (file.dialect == StandardLibrary::kCommon || file.name == "ops" || file.name.starts_with("ops/")) return false;
  const std::string import = fmt::format("import \"std/{}\"", file.name);
  return file.name.find('/') == std::string_view::npos ||
         std::ranges::none_of(standard_library().files, [&](const StandardLibrary::File& other) {
           return other.dialect == file.dialect && other.text.find(import) != std::string_view::npos;
         });
}

bool is_pack(const Module& module) {
  return module.standard && std::ranges::any_of(standard_library().files, [&](const StandardLibrary::File& file) {
           return file.dialect == module.dialect && module.tree->source.name.substr(4) == file.name && is_pack(file);
         });
}

class Reader {
 public:
  Pack read(const Module& module) {
    const Source& source = module.tree->source;
    pack_ = {printable(source.name), module.dialect, opening_comment(lines_of(source.text))};
    include(module);
    return pack_;
  }

 private:
  // A file, and how far its lines have been counted.
  struct Cursor {
    const Module& module;
    Lines lines;
    size_t offset = 0;
    size_t line = 0;
  };

  void include(const Module& module) {
    included_.insert(&module);
    Cursor cursor{module, lines_of(module.tree->source.text)};
    for (const Syntax* statement : module.statements) add(cursor, *statement);
  }

  void add(Cursor& cursor, const Syntax& statement) {
    const auto one_line = [](const Syntax& part) { return prose(lines_of(part.text())); };
    switch (statement.kind) {
      case Kind::Repeat:
        for (const Syntax* inner : statement.children) add(cursor, *inner);
        return;
      case Kind::Import: {
        const Module& imported = *cursor.module.imported_by.at(&statement);
        if (included_.contains(&imported)) return;
        if (!is_pack(imported)) return include(imported);
        included_.insert(&imported);
        const Source& source = imported.tree->source;
        add_entry(cursor, statement, Entry::Kind::Pack, "import " + source.name).doc =
            Pack{.doc = opening_comment(lines_of(source.text))}.summary();
        return;
      }
      case Kind::Rule: add_entry(cursor, statement, Entry::Kind::Rule, one_line(statement[0])); return;
      case Kind::Run: add_entry(cursor, statement, Entry::Kind::Pass, "run " + one_line(statement[0])); return;
      case Kind::Param:
        add_entry(cursor, statement, Entry::Kind::Param,
                  fmt::format("param {} = {}", statement[0].text(), one_line(statement[1])));
        return;
      case Kind::Forbid:
        add_entry(cursor, statement, Entry::Kind::Forbid, "forbid").doc = printable(string_value(statement[0]));
        return;
      case Kind::Def:
      case Kind::Pattern: add_entry(cursor, statement, Entry::Kind::Helper, one_line(statement[0])); return;
      default: return;
    }
  }

  Entry& add_entry(Cursor& cursor, const Syntax& statement, Entry::Kind kind, std::string heading) {
    const Source& source = cursor.module.tree->source;
    const std::string_view passed =
        std::string_view(source.text).substr(cursor.offset, statement.span.begin - cursor.offset);
    cursor.line += lines_of(passed).size() - 1;
    cursor.offset = statement.span.begin;
    const size_t last = cursor.line + lines_of(statement.text()).size() - 1;
    size_t first = cursor.line;
    while (first > 0 && starts_with(cursor.lines[first - 1], "##")) --first;
    const std::span<const std::string> lines = std::span(cursor.lines).subspan(first, last + 1 - first);
    return pack_.entries.emplace_back(
        Entry{kind,
              statement[0].is(Kind::Name) && kind != Entry::Kind::Pass ? std::string(statement[0].text()) : "",
              std::move(heading),
              prose(lines.first(cursor.line - first)),
              fmt::format("{}\n", fmt::join(lines, "\n")),
              {source.name, static_cast<int>(cursor.line + 1), 1, static_cast<int>(last + 2), 1}});
  }

  Pack pack_;
  std::set<const Module*> included_;
};

void require_dialect(const std::string& dialect) {
  if (dialect.empty() || is_dialect(dialect)) return;
  const Lines known(standard_library().dialects.begin(), standard_library().dialects.end());
  throw Error(fmt::format("unknown dialect `{}`", printable(dialect)), suggestion_or_list(dialect, known, "dialects"));
}

// Outside code spans, what Markdown would take for markup stays text.
std::string markdown_text(const std::string& text) {
  static const RE2 kMarkup(R"(([<*\[]))");
  Lines parts = absl::StrSplit(text, '`');
  for (size_t i = 0; i < parts.size(); i += 2) RE2::GlobalReplace(&parts[i], kMarkup, R"(\\\1)");
  return fmt::format("{}", fmt::join(parts, "`"));
}

}  // namespace

std::string Pack::summary() const {
  const size_t end = doc.find(". ");
  return end == std::string::npos ? doc : doc.substr(0, end + 1);
}

bool is_dialect(std::string_view name) { return std::ranges::count(standard_library().dialects, name) > 0; }

std::vector<Pack> standard_packs(const std::string& dialect) {
  require_dialect(dialect);
  std::vector<Pack> packs;
  for (const std::string_view each : standard_library().dialects) {
    std::set<std::string_view> names;
    for (const StandardLibrary::File& file : standard_library().files) {
      if (file.dialect == each && (dialect.empty() || dialect == each) && is_pack(file)) names.insert(file.name);
    }
    if (names.empty()) continue;
    Library library(std::string(each), standard_library(), {});
    for (const std::string_view name : names) packs.push_back(Reader().read(*library.load_if_standard(name)));
  }
  return packs;
}

std::vector<std::string> standard_pack_names() {
  std::set<std::string> names;
  for (const StandardLibrary::File& file : standard_library().files) {
    if (is_pack(file)) names.insert(fmt::format("std/{}", file.name));
  }
  return {names.begin(), names.end()};
}

std::vector<Pack> read_packs(const std::string& file, const std::string& dialect) {
  require_dialect(dialect);
  FileTexts texts;
  Lines dialects = dialects_of({RuleSource::Kind::File, file}, standard_library(), &texts);
  if (!dialect.empty() && std::ranges::count(dialects, dialect) == 0) {
    throw Error(fmt::format("{} has no rules for {}", printable(file), dialect),
                fmt::format("it has some for {}", fmt::join(dialects, " and ")));
  }
  std::vector<Pack> packs;
  for (const std::string& each : dialect.empty() ? dialects : Lines{dialect}) {
    Library library(each, standard_library(), {.texts = &texts});
    packs.push_back(Reader().read(library.load_file(file)));
  }
  return packs;
}

std::string markdown_catalogue(std::span<const Pack> packs) {
  std::string text =
      "# Catalogue of rules\n\nGenerated by `rewrite rules --markdown`. `rewrite rules NAME` shows a rule's source.\n";
  std::set<std::string> described;  // several packs may import one file
  for (size_t i = 0; i < packs.size(); ++i) {
    const Pack& pack = packs[i];
    if (i == 0 || packs[i - 1].dialect != pack.dialect) text += fmt::format("\n## {}\n", pack.dialect);
    text += fmt::format("\n**`{}`**{}\n", pack.name, pack.doc.empty() ? "" : ": " + markdown_text(pack.summary()));
    std::string items;
    Lines elsewhere;
    for (const Entry& entry : pack.entries) {
      if (entry.kind == Entry::Kind::Helper || entry.kind == Entry::Kind::Forbid) continue;
      if (entry.kind == Entry::Kind::Pack || !described.insert(pack.dialect + entry.location.str()).second) {
        elsewhere.push_back(entry.kind == Entry::Kind::Rule ? entry.name : entry.heading);
      } else {
        items += fmt::format("- `{}`{}\n", entry.heading, entry.doc.empty() ? "" : ": " + markdown_text(entry.doc));
      }
    }
    if (!elsewhere.empty()) items += fmt::format("- Also `{}`.\n", fmt::join(elsewhere, "`, `"));
    if (!items.empty()) text += "\n" + items;
  }
  return text;
}

}  // namespace rw::author

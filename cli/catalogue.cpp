// `rewrite rules`: lists packs and rules, and shows a rule's source.
#include "author/catalogue.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "dsl/error.h"
#include "dsl/text.h"

namespace rw::cli {
namespace {

using author::Entry, author::Pack;
using Rows = std::vector<std::pair<std::string, std::string>>;

std::string table(const Rows& rows) {
  constexpr size_t kWidestColumn = 32;
  size_t width = 0;
  for (const auto& [name, doc] : rows) width = std::max(width, name.size() <= kWidestColumn ? name.size() : 0);
  std::string text;
  for (const auto& [name, doc] : rows) {
    text += doc.empty() ? fmt::format("  {}\n", name) : fmt::format("  {:<{}}  {}\n", name, width, doc);
  }
  return text;
}

std::string pack_list(std::span<const Pack> packs) {
  std::string text;
  Rows rows;
  for (size_t i = 0; i < packs.size(); ++i) {
    rows.emplace_back(packs[i].name, packs[i].summary());
    if (i + 1 < packs.size() && packs[i + 1].dialect == packs[i].dialect) continue;
    text +=
        fmt::format("{}{}\n{}", text.empty() ? "" : "\n", styled(stdout, Style::Bold, packs[i].dialect), table(rows));
    rows.clear();
  }
  return text;
}

std::string contents(std::span<const Pack> packs) {
  std::string text;
  for (const Pack& pack : packs) {
    Rows rows;
    for (const Entry& entry : pack.entries) {
      if (entry.kind != Entry::Kind::Helper) rows.emplace_back(entry.heading, entry.doc);
    }
    text += fmt::format("{}{} for {}{}\n{}", text.empty() ? "" : "\n", styled(stdout, Style::Bold, pack.name),
                        pack.dialect, pack.doc.empty() ? "" : ": " + pack.doc, table(rows));
  }
  return text;
}

std::string sources(std::span<const Pack> packs, std::span<const std::string> names) {
  std::string text;
  for (const std::string& name : names) {
    std::vector<std::string> known;
    std::set<std::string> shown;  // several packs may import one file
    for (const Pack& pack : packs) {
      known.push_back(pack.name);
      for (const Entry& entry : pack.entries) {
        if (entry.name.empty() || known.emplace_back(entry.name) != name) continue;
        const std::string place =
            fmt::format("# {}:{}, for {}", printable(entry.location.file), entry.location.line, pack.dialect);
        if (!shown.insert(place).second) continue;
        text += fmt::format("{}{}\n{}", text.empty() ? "" : "\n", styled(stdout, Style::Faint, place), entry.source);
      }
    }
    if (!shown.empty()) continue;
    const bool is_pack = std::ranges::count(known, "std/" + name) > 0;
    const std::string near = is_pack ? fmt::format("did you mean `std/{}`?", name) : suggestion(name, known);
    throw Error(fmt::format("there is no rule `{}`", printable(name)),
                near.empty() ? "`rewrite rules` lists the packs; one of your own rules follows its file" : near);
  }
  return text;
}

}  // namespace

ExitStatus list_rules(const CatalogueOptions& options) {
  std::string dialect = options.dialect;
  std::vector<std::string> files;
  std::vector<std::string> names;
  for (const std::string& word : options.words) {
    std::error_code ignored;
    if (author::is_dialect(word)) {
      if (!dialect.empty() && dialect != word) throw Error("give one dialect, or none for all");
      dialect = word;
    } else if (word.find_first_of("./") != std::string::npos || std::filesystem::is_regular_file(word, ignored)) {
      files.push_back(word);
    } else if (word != "std") {
      names.push_back(word);
    }
  }
  if (options.markdown && !names.empty()) throw Error("--markdown lists whole files, not single rules");

  std::vector<Pack> packs = files.empty() ? author::standard_packs(dialect) : std::vector<Pack>();
  for (const std::string& file : files) std::ranges::move(author::read_packs(file, dialect), std::back_inserter(packs));
  write(stdout, options.markdown ? author::markdown_catalogue(packs)
                : !names.empty() ? sources(packs, names)
                : files.empty()  ? pack_list(packs)
                                 : contents(packs));
  return packs.empty() ? kNegativeAnswer : kDone;
}

}  // namespace rw::cli

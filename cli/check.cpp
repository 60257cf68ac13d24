// `rewrite check`: compiles rule files without a model, and prints what is found in them.
#include "author/check/check.h"

#include <fmt/format.h>

#include <set>

#include "author/rule_files.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "dsl/text.h"

namespace rw::cli {

ExitStatus check(const TestOptions& options) {
  FileTexts texts;
  std::set<std::string> shown;  // several files may import the same one
  for (const std::string& file : author::rule_files(options.files)) {
    const author::Checked checked = author::check(file, texts, parse_settings(options.settings));
    for (const author::Finding& finding : checked.findings) {
      if (const auto [text, is_new] = shown.insert(finding.str()); is_new) write(stdout, *text);
    }
    for (const author::Checked::Section& section : checked.sections) {
      write(stdout, fmt::format("{}: {} and {} for {}\n", printable(file), counted(section.rules, "rule"),
                                counted(section.tests, "test"), section.dialect));
    }
  }
  if (shown.empty()) return kDone;
  write(stdout, styled(stdout, Style::Yellow, counted(shown.size(), "warning")) + "\n");
  return kNegativeAnswer;
}

}  // namespace rw::cli

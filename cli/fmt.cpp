// The command that formats rule files.
#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <sstream>

#include "adapters/companions.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "dsl/error.h"
#include "dsl/format.h"
#include "dsl/text.h"
#include "engine/io/output_file.h"

namespace rw::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStandardInput = "-";

// A folder stands for its rule files at any depth, but for hidden ones.
std::vector<std::string> files_at(const std::string& path) {
  std::error_code ignored;
  if (path == kStandardInput || !fs::is_directory(path, ignored)) return {path};
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(path); entry != fs::recursive_directory_iterator(); ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (extension_of(entry->path()) == ".rw" && entry->is_regular_file(ignored)) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

Source read(const std::string& path) {
  if (path != kStandardInput) return {path, std::string(InputFile(path).bytes())};
  std::ostringstream text;  // not from /dev/stdin, which cannot be opened if an editor made it a socket
  text << std::cin.rdbuf();
  return {"<stdin>", std::move(text).str()};
}

ExitStatus format_file(const std::string& path, bool only_checks) {
  const Source source = read(path);
  const std::string text = formatted(source);
  if (only_checks) {
    if (text == source.text) return kDone;
    write(stdout, printable(source.name) + "\n");
    return kNegativeAnswer;
  }
  if (path == kStandardInput) {
    write(stdout, text);
  } else if (text != source.text) {
    if (!fs::is_regular_file(path)) {
      throw Error(fmt::format("{} cannot be formatted in place", printable(path)), "`-` reads standard input");
    }
    OutputFile file{fs::path(path)};
    file.write(text);
    file.commit();
  }
  return kDone;
}

}  // namespace

ExitStatus format_files(const FormatOptions& options) {
  ExitStatus status = kDone;
  for (const std::string& path : options.paths) {
    for (const std::string& file : files_at(path)) {
      try {
        status = std::max(status, format_file(file, options.only_checks));
      } catch (const Error& error) {
        write(stderr, fmt::format("{}\n", error.what()));
        status = kFailed;
      }
    }
  }
  return status;
}

}  // namespace rw::cli

#include "cli/completion.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <CLI/CLI.hpp>

#include "adapters/formats.h"
#include "author/catalogue.h"
#include "dsl/error.h"
#include "dsl/text.h"

namespace rw::cli {
namespace {

using Words = std::vector<std::string>;

// What an argument may be.
struct Values {
  bool files = false;
  Words words;
};

struct Option {
  Words names;
  std::string help;
  std::optional<Values> values;  // none for a flag
};

struct Command {
  std::string name;  // empty for the main one
  std::string help;
  std::vector<Option> options;
  Values arguments;
};

void add_values(const CLI::Option& option, Values& values) {
  const std::string type = option.get_type_name();
  values.files = values.files || RE2::PartialMatch(type, "FILE|MODEL");
  Words words;
  if (RE2::FullMatch(type, R"([a-z]+(\|[a-z]+)+)")) words = absl::StrSplit(type, '|');
  if (RE2::PartialMatch(option.get_description(), R"(\bstd\b)")) words = author::standard_pack_names();
  if (type == "DIALECT") words.assign(standard_library().dialects.begin(), standard_library().dialects.end());
  std::ranges::move(words, std::back_inserter(values.words));
}

Command command_of(const CLI::App& app, std::string name) {
  Command command{std::move(name), app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;  // hidden
    if (!option->nonpositional()) {
      add_values(*option, command.arguments);
      continue;
    }
    Option& added = command.options.emplace_back(Option{.help = option->get_description()});
    for (const std::string& letter : option->get_snames()) added.names.push_back("-" + letter);
    for (const std::string& word : option->get_lnames()) added.names.push_back("--" + word);
    if (option->get_items_expected_max() > 0) add_values(*option, added.values.emplace());
  }
  return command;
}

// The main one comes last.
std::vector<Command> commands_of(const CLI::App& app) {
  std::vector<Command> commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command_of(*command, command->get_name()));
  commands.push_back(command_of(app, ""));
  return commands;
}

std::string joined(const Words& words, std::string_view separator = " ") {
  return fmt::format("{}", fmt::join(words, separator));
}

// For bash and zsh.
std::string in_quotes(const std::string& text) { return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'"; }

std::string bash_script(std::span<const Command> commands) {
  const auto offer = [](const Values& values) {
    return fmt::format("files={} words={}", values.files ? 1 : 0, in_quotes(joined(values.words)));
  };
  Words names;
  std::string cases;
  for (const Command& command : commands) {
    Words options;
    cases += fmt::format("    {})\n      case $previous in\n", command.name.empty() ? "*" : command.name);
    for (const Option& option : command.options) {
      std::ranges::copy(option.names, std::back_inserter(options));
      if (option.values) cases += fmt::format("        {}) {} ;;\n", joined(option.names, "|"), offer(*option.values));
    }
    cases += fmt::format("        *) {} options={} ;;\n      esac ;;\n", offer(command.arguments),
                         in_quotes(joined(options)));
    if (!command.name.empty()) names.push_back(command.name);
  }
  return fmt::format(R"(# Load it with: source <(rewrite completion bash)
_rewrite() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} files words options=
  # bash splits --option=value into three words
  [[ $current == = ]] && current=
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  local command=${{COMP_WORDS[1]}}
  ((COMP_CWORD == 1)) && command=
  case $command in
{}  esac
  ((COMP_CWORD == 1)) && words={}
  [[ $current == -* && $options ]] && files=0 words=$options
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current"; ((files)) && compgen -f -- "$current")
}}
complete -o filenames -F _rewrite rewrite
)",
                     cases, in_quotes(joined(names)));
}

std::string zsh_script(std::span<const Command> commands) {
  const auto escaped = [](const std::string& help) {
    return absl::StrReplaceAll(help, {{"\\", "\\\\"}, {"[", "\\["}, {"]", "\\]"}, {":", "\\:"}});
  };
  const auto action = [](const Values& values) {
    return fmt::format("{{_rewrite_offer {} {}}}", values.files ? 1 : 0, joined(values.words));
  };
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    cases += command.name.empty() ? "    *)\n      ((CURRENT == 2)) && _describe command commands\n"
                                  : fmt::format("    {})\n      shift words; ((CURRENT--))\n", command.name);
    cases += "      _arguments";
    for (const Option& option : command.options) {
      for (const std::string& name : option.names) {
        const std::string_view joint = !option.values ? "" : name.starts_with("--") ? "=" : "+";
        cases += " \\\n        " + in_quotes(fmt::format("*{}{}[{}]{}", name, joint, escaped(option.help),
                                                         option.values ? ":value:" + action(*option.values) : ""));
      }
    }
    cases += fmt::format(" \\\n        {} ;;\n", in_quotes("*:argument:" + action(command.arguments)));
    if (!command.name.empty()) names += fmt::format("    {}\n", in_quotes(command.name + ":" + command.help));
  }
  return fmt::format(R"(#compdef rewrite
# Load it with: source <(rewrite completion zsh)
_rewrite_offer() {{
  local result=1
  (($1)) && _files && result=0
  compadd -- "${{@:2}}" && result=0
  return result
}}
_rewrite() {{
  local command=${{words[2]}} commands=(
{}  )
  ((CURRENT == 2)) && command=
  case $command in
{}  esac
}}
if [[ ${{funcstack[1]}} == _rewrite ]]; then _rewrite "$@"; else compdef _rewrite rewrite; fi
)",
                     names, cases);
}

std::string fish_script(std::span<const Command> commands) {
  const auto literal = [](const std::string& text) {
    return "'" + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}) + "'";
  };
  const auto offer = [&](const Values& values) {
    return (values.files ? " -F" : " -f") + (values.words.empty() ? "" : " -a " + literal(joined(values.words)));
  };
  std::string text = R"(# Load it with: rewrite completion fish | source
function __rewrite_command_is
  set -l words (commandline -opc)
  contains -- "$words[2]" $argv
end
)";
  Words names;
  for (const Command& command : commands) {
    const bool is_main = command.name.empty();
    if (!is_main) {
      names.push_back(command.name);
      text += fmt::format("complete -c rewrite -n '__rewrite_command_is \"\"' -a {} -d {}\n", command.name,
                          literal(command.help));
    }
    const std::string start = fmt::format("complete -c rewrite -n '{}__rewrite_command_is {}'", is_main ? "not " : "",
                                          is_main ? joined(names) : command.name);
    // Files are the default, and to force them here would force them on each option too.
    if (!command.arguments.files) text += start + " -f\n";
    if (!command.arguments.words.empty()) {
      text += fmt::format("{} -a {}\n", start, literal(joined(command.arguments.words)));
    }
    for (const Option& option : command.options) {
      text += start;
      for (const std::string& name : option.names) {
        text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      }
      text += fmt::format("{} -d {}\n", option.values ? " -r" + offer(*option.values) : "", literal(option.help));
    }
  }
  return text;
}

}  // namespace

std::string completion_script(const CLI::App& app, const std::string& shell) {
  const std::vector<Command> commands = commands_of(app);
  if (shell == "bash") return bash_script(commands);
  if (shell == "zsh") return zsh_script(commands);
  if (shell == "fish") return fish_script(commands);
  throw Error(fmt::format("there is no completion for `{}`", printable(shell)),
              suggestion_or_list(shell, Words{"bash", "zsh", "fish"}, "shells"));
}

}  // namespace rw::cli

// Reads the command line, and turns any error into a message and exit status 2.
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/diff.h"
#include "cli/process.h"
#include "cli/search.h"
#include "cli/surgery.h"
#include "cli/terminal.h"
#include "cli/verify.h"
#include "dsl/error.h"
#include "dsl/text.h"

namespace rw::cli {
namespace {

// An option that takes one value, and may be given again.
CLI::Option* add_repeated(CLI::App& app, const std::string& name, std::vector<std::string>& values,
                          const std::string& kind, const std::string& help) {
  return app.add_option(name, values, help)->allow_extra_args(false)->type_name(kind);
}

// Rule files and `-e` statements run in the order in which they were given.
std::vector<RuleSource> sources_in_order(const CLI::App& app, const CLI::Option* files, const CLI::Option* texts) {
  std::vector<RuleSource> sources;
  std::array<size_t, 2> next = {0, 0};
  for (const CLI::Option* option : app.parse_order()) {
    if (option == files) sources.push_back({RuleSource::Kind::File, files->results().at(next[0]++)});
    if (option == texts) sources.push_back({RuleSource::Kind::Text, texts->results().at(next[1]++)});
  }
  return sources;
}

[[noreturn]] void reject_extra_arguments(const CLI::App& app, const std::string& model) {
  const CLI::App& used = app.get_subcommands().empty() ? app : *app.get_subcommands()[0];
  const std::string extra = app.remaining(true)[0];
  std::vector<std::string> known;
  if (extra.starts_with('-')) {
    for (const CLI::Option* option : used.get_options()) known.push_back(option->get_name());
    throw Error(fmt::format("unknown option `{}`", printable(extra)),
                suggestion_or_list(extra.substr(0, extra.find('=')), known, "options"));
  }
  for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  if (&used == &app && model.find_first_of("./") == std::string::npos) {
    throw Error(fmt::format("unknown command `{}`", printable(model)), suggestion_or_list(model, known, "commands"));
  }
  throw Error(fmt::format("one argument too many: `{}`", printable(extra)),
              &used == &app ? "rule files follow --rules, and the output follows -o" : "");
}

ExitStatus run(int argc, char** argv) {
  CLI::App app("Finds and replaces subgraphs in neural-network models.", "rewrite");
  app.set_version_flag("--version", "rewrite " REWRITE_VERSION);
  app.require_subcommand(0, 1)->allow_extras();

  RewriteOptions rewriting;
  app.add_option("model", rewriting.model, "The model to rewrite")->type_name("MODEL");
  const auto add_source = [&](const std::string& name, const std::string& kind, const std::string& help) {
    return app.add_option(name, help)->type_name(kind)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  };
  const CLI::Option* files =
      add_source("--rules", "FILE", "A rule file or std/NAME; may repeat. With neither this nor -e: std/optimize");
  const CLI::Option* texts = add_source("-e", "RULE", "A rule in the model's dialect; may repeat");
  add_repeated(app, "--set", rewriting.settings, "NAME=VALUE", "Sets a param");
  add_repeated(app, "--skip", rewriting.skipped, "RULE", "Leaves a rule out");
  add_repeated(app, "--explain", rewriting.explained, "RULE",
               "Says why a rule did not fire, for each near miss; may repeat");
  add_repeated(app, "--keep", rewriting.kept, "NAME", "This value must survive under its name, as an output does");
  add_repeated(app, "--shape", rewriting.shapes, "NAME=1,3,...",
               "Gives an input this shape first; a word frees a dimension");
  add_weights_option(app, rewriting.verifying.weights);
  add_verify_flag(app, rewriting.verifies, rewriting.verifying,
                  "Runs the model before and after; writes nothing if they differ");
  add_output_options(app, rewriting);
  app.footer("Example:\n  rewrite -e 'SQUARE(x) => MUL(x, x)' model.tflite");
  const auto add_command = [&](const std::string& name, const std::string& help, const std::string& example) {
    return app.add_subcommand(name, help)->footer("Example:\n  " + example);
  };

  FindOptions finding;
  CLI::App* find_command =
      add_command("find", "Lists a pattern's matches", "rewrite find 'RELU(CONV_2D(x, w, b))' model.tflite");
  find_command->add_option("pattern", finding.pattern, "A pattern, with `where` if it likes")
      ->required()
      ->type_name("PATTERN");
  find_command->add_option("models", finding.models, "The models to search")->required()->type_name("MODEL");
  add_weights_option(*find_command, finding.weights);
  find_command->add_flag("-c,--count", finding.count, "Prints only the number of matches");
  find_command->add_flag("--json", finding.json, "Prints the matches as JSON");

  std::string printed;
  std::filesystem::path printed_weights;
  rewrite::PrintOptions printing;
  CLI::App* print_command =
      add_command("print", "Shows the graph in the notation of rules", "rewrite print model.tflite --around logits");
  print_command->add_option("model", printed, "The model to show")->required()->type_name("MODEL");
  add_weights_option(*print_command, printed_weights);
  add_repeated(*print_command, "--around", printing.around, "NAME", "Only the ops near this value");
  print_command->add_option("--distance", printing.distance, "How many ops away is near")
      ->check(CLI::Range(0, 1'000'000))
      ->capture_default_str();

  InfoOptions informing;
  CLI::App* info_command =
      add_command("info", "Shows inputs, outputs, op counts and sizes", "rewrite info model.tflite --json");
  info_command->add_option("model", informing.model, "The model to describe")->required()->type_name("MODEL");
  add_weights_option(*info_command, informing.weights);
  add_repeated(*info_command, "--to", informing.targets, "NAME", "Counts only what this value needs");
  info_command->add_flag("--json", informing.json, "Prints JSON");

  add_surgery_commands(app, rewriting);

  ModelPair compared;
  VerifyOptions verifying;
  CLI::App* verify_command =
      add_command("verify", "Compares two models on the real runtime", "rewrite verify model.onnx smaller.onnx");
  add_verify_arguments(*verify_command, compared, verifying);

  PairOptions pairing;
  CLI::App* diff_command = add_command("diff", "Shows what has changed between two models, by structure",
                                       "rewrite diff model.onnx smaller.onnx --html change.html");
  add_diff_arguments(*diff_command, pairing);
  CLI::App* learn_command = add_command("learn", "Prints the rules that turn one model into another",
                                        "rewrite learn model.onnx edited.onnx -o edit.rw");
  add_learn_arguments(*learn_command, pairing);

  TestOptions testing;
  CLI::App* test_command = add_command("test", "Runs the tests in rule files", "rewrite test --search opt.rw");
  CLI::App* check_command =
      add_command("check", "Finds mistakes in rule files, without a model", "rewrite check opt.rw");
  for (CLI::App* command : {test_command, check_command}) {
    command->add_option("files", testing.files, "Rule files; `std` names all standard ones")
        ->required()
        ->type_name("FILE");
    add_repeated(*command, "--set", testing.settings, "NAME=VALUE", "Sets a param");
  }

  add_verify_flag(*test_command, testing.verifies, testing.verifying,
                  "Also runs each graph before and after on the real runtime");
  add_search_flag(*test_command, testing);

  FormatOptions formatting;
  CLI::App* fmt_command = add_command("fmt", "Formats rule files in place", "rewrite fmt --check rules/");
  fmt_command->add_option("files", formatting.paths, "Rule files, folders of them, or - for standard input")
      ->required()
      ->type_name("FILE");
  fmt_command->add_flag("--check", formatting.only_checks, "Changes nothing, and lists the files that would change");

  CLI::App* lsp_command = add_command("lsp", "Serves an editor, by the Language Server Protocol", "rewrite lsp");
  lsp_command->add_flag("--stdio")->description("Talks over standard input and output, as it does anyway");
  CatalogueOptions listing;
  CLI::App* rules_command = add_command("rules", "Lists packs and rules with their docs, or shows a rule's source",
                                        "rewrite rules std/optimize");
  rules_command->add_option("names", listing.words, "std/NAME or a file to list; a rule to show; a dialect")
      ->type_name("FILE|RULE");
  rules_command->add_option("--dialect", listing.dialect, "Only this dialect")->type_name("DIALECT");
  rules_command->add_flag("--markdown", listing.markdown, "Prints a catalogue in Markdown");

  std::string shell;
  CLI::App* completion_command = add_command("completion", "Prints a script that completes commands in a shell",
                                             "source <(rewrite completion bash)");
  completion_command->add_option("shell", shell, "The shell")->required()->type_name("bash|zsh|fish");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) throw Error(printable(error.what()), "`rewrite --help` lists the options");
    app.exit(error);
    return kDone;
  }
  if (!app.remaining(true).empty() && app.remaining(true) != std::vector<std::string>{"--"}) {
    reject_extra_arguments(app, rewriting.model);
  }
  if (!app.get_subcommands().empty() && !app.parse_order().empty()) {
    throw Error(fmt::format("`{}` does not go with `{}`", app.parse_order()[0]->get_name(),
                            app.get_subcommands()[0]->get_name()));
  }

  if (find_command->parsed()) return find(finding);
  if (print_command->parsed()) return print(printed, printed_weights, printing);
  if (info_command->parsed()) return info(informing);
  if (fmt_command->parsed()) return format_files(formatting);
  if (lsp_command->parsed()) return serve_editor();
  if (verify_command->parsed()) return verify_pair(compared, verifying);
  if (diff_command->parsed()) return show_difference(pairing);
  if (learn_command->parsed()) return learn_rules(pairing);
  if (test_command->parsed()) return test(testing);
  if (check_command->parsed()) return check(testing);
  if (rules_command->parsed()) return list_rules(listing);
  if (completion_command->parsed()) return write(stdout, completion_script(app, shell)), kDone;
  if (rewriting.model.empty()) {
    throw Error("no model is given", "try `rewrite --rules opt.rw model.tflite`, or `rewrite --help`");
  }
  if (app.get_subcommands().empty()) rewriting.sources = sources_in_order(app, files, texts);
  return apply_rules(rewriting);
}

}  // namespace
}  // namespace rw::cli

int main(int argc, char** argv) {
  using namespace rw::cli;
  prepare_process();
  try {
    const ExitStatus status = run(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw rw::Error("cannot write to standard output");
    return status;
  } catch (const rewrite::Error& error) {
    write(stderr, error.what());
  } catch (const std::bad_alloc&) {
    write(stderr, "error: out of memory");
  } catch (const std::exception& error) {
    write(stderr, "error: ");
    write(stderr, rw::printable(error.what()));
  }
  write(stderr, "\n");
  return kFailed;
}

#include "cli/verify.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/side_outputs.h"
#include "cli/surgery.h"
#include "cli/terminal.h"
#include "dsl/error.h"
#include "dsl/text.h"

namespace rw::cli {
namespace {

// Splits `NAME=1,2,3`; the name may hold a `=` itself.
std::pair<std::string, std::vector<int64_t>> named_sizes(const std::string& text, std::string_view example) {
  const auto malformed = [&] { return Error(fmt::format("`{}` is not of the form `{}`", printable(text), example)); };
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw malformed();
  std::vector<int64_t> sizes;
  for (const auto size : absl::StrSplit(text.substr(equals + 1), ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(size, &sizes.emplace_back())) throw malformed();
  }
  return {text.substr(0, equals), sizes};
}

CLI::Option* add_each(CLI::App& app, const std::string& name, const std::string& help,
                      const std::function<void(std::string)>& take) {
  return app.add_option(name, help)->take_all()->each(take);
}

std::vector<CLI::Option*> add_verify_options(CLI::App& app, VerifyOptions& options) {
  const auto set_dimension = [&options](const std::string& text) {
    const auto [name, sizes] = named_sizes(text, "batch=4");
    if (sizes.size() != 1 || sizes[0] < 0) throw Error(fmt::format("`{}` needs one size, from 0 up", printable(text)));
    options.dimensions[name] = sizes[0];
  };
  const CLI::Validator in_range = CLI::Range(0.0, 1e6).description("");
  return {
      app.add_option("--data", options.data, "Inputs by name; the others are drawn at random")->type_name("FILE.npz"),
      app.add_option("--save", options.save, "Keeps all values of one run")->type_name("FILE.npz"),
      app.add_option("--tolerance", options.tolerance, "The relative error allowed; by default it suits the type")
          ->check(in_range),
      app.add_option("--timeout", options.timeout, "The limit for one run of a model; 0 for none")
          ->type_name("SECONDS")
          ->check(in_range)
          ->capture_default_str(),
      app.add_option("--seed", options.seed, "Seeds the inputs and random ops")->capture_default_str(),
      add_each(app, "--dim", "Sets a dynamic dimension's size; may repeat", set_dimension)->type_name("NAME=SIZE"),
  };
}

CLI::Option* add_shape_option(CLI::App& app, std::map<std::string, std::vector<int64_t>>& shapes) {
  const auto set_shape = [&shapes](const std::string& text) {
    const auto [name, sizes] = named_sizes(text, "image=1,3,224,224");
    shapes[name] = sizes;
  };
  return add_each(app, "--shape", "Fixes an input's shape; may repeat", set_shape)->type_name("NAME=1,3,...");
}

}  // namespace

void add_verify_flag(CLI::App& app, bool& flag, VerifyOptions& options, const std::string& help) {
  CLI::Option* verify = app.add_flag("--verify", flag, help);
  for (CLI::Option* option : add_verify_options(app, options)) option->needs(verify);
}

ExitStatus print_verdict(const Verdict& verdict, std::string_view rule) {
  std::string text = absl::StrReplaceAll(verdict.detail, {{"\n", "\n  "}});
  if (verdict.kind >= Verdict::Kind::BeforeFails) throw Error("cannot verify: " + text);
  if (!verdict.first_value.empty()) {
    text += "\n  the first value that differs is " + quote(verdict.first_value);
    if (!rule.empty()) text += fmt::format(", made by the rule `{}`", printable(rule));
  }
  const bool same = verdict.kind == Verdict::Kind::Same;
  write(stdout,
        fmt::format("{}: {}\n", styled(stdout, same ? Style::Green : Style::Red, same ? "same" : "different"), text));
  return same ? kDone : kNegativeAnswer;
}

void add_verify_arguments(CLI::App& command, ModelPair& pair, VerifyOptions& options) {
  command.add_option("before", pair.before, "The model to compare with")->required()->type_name("MODEL");
  command.add_option("after", pair.after, "The model to judge")->required()->type_name("MODEL");
  add_verify_options(command, options);
  add_weights_option(command, options.weights);
  add_shape_option(command, pair.input_shapes);
}

ExitStatus verify_pair(const ModelPair& pair, const VerifyOptions& options) {
  if (!options.save.empty()) {
    refuse_to_overwrite_model("--save", options.save, files_of_model(pair.before, options.weights));
    refuse_to_overwrite_model("--save", options.save, files_of_model(pair.after));
  }
  return print_verdict(verify({&pair, 1}, options).front());
}

}  // namespace rw::cli

#include "cli/surgery.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "dsl/error.h"
#include "dsl/text.h"

namespace rw::cli {
namespace {

using Words = std::vector<std::string>;

// What one command was given.
struct Given {
  Words first;
  Words second;
  Words attributes;
  std::string text;
  std::string function;
  bool drops_constants = false;
};

std::string listed(const Words& words, std::string (*spell)(std::string_view)) {
  Words items;
  std::ranges::transform(words, std::back_inserter(items), spell);
  return fmt::format("[{}]", fmt::join(items, ", "));
}

// `OLD=NEW` as two arguments. A name that has a `=` of its own must come first.
std::string pair(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos) throw Error(fmt::format("`{}` needs a `=` between two names", printable(text)));
  return quote(text.substr(0, equals)) + ", " + quote(text.substr(equals + 1));
}

// A value that is no number, list or truth is a string.
std::string attribute_pair(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) throw Error(fmt::format("--attr takes NAME=VALUE, not `{}`", printable(text)));
  const std::string value(text.substr(equals + 1));
  double number = 0;
  const bool is_literal =
      value == "true" || value == "false" || value.starts_with('[') || absl::SimpleAtod(value, &number);
  return fmt::format("[{}, {}]", quote(text.substr(0, equals)), is_literal ? value : quote(value));
}

std::string lines(const Words& words, const std::function<std::string(const std::string&)>& statement) {
  std::string text;
  for (const std::string& word : words) text += statement(word) + "\n";
  return text;
}

// `Block`, `custom.Block` or `com.vendor.Block`
std::string op_text(const std::string& name) {
  const size_t dot = name.rfind('.');
  const std::string domain = dot == std::string::npos ? "custom" : name.substr(0, dot);
  if (!std::ranges::all_of(domain, [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; })) {
    throw Error(fmt::format("`{}` is no op's name", printable(name)), "write it as in --op custom.Block");
  }
  return domain + "." + quote(name.substr(dot + 1));
}

class Command {
 public:
  Command(CLI::App& app, RewriteOptions& options, const std::string& name, const std::string& help,
          const std::string& example, std::function<std::string(const Given&)> statement)
      : app(*app.add_subcommand(name, help)->footer(fmt::format("Example:\n  rewrite {} {}", name, example))) {
    this->app.add_option("model", options.model, "The model to change")->required()->type_name("MODEL");
    this->app.callback([&options, name, given = given, statement = std::move(statement)] {
      options.sources = {{RuleSource::Kind::Text, statement(*given), name}};
      options.lists_rules = false;
    });
    add_weights_option(this->app, options.verifying.weights);
    add_output_options(this->app, options);
  }

  CLI::Option* names(const std::string& option, Words& words, const std::string& help,
                     const std::string& kind = "NAME") const {
    return app.add_option(option, words, help)->allow_extra_args(!option.starts_with('-'))->type_name(kind);
  }

  CLI::App& app;
  std::shared_ptr<Given> given = std::make_shared<Given>();
};

}  // namespace

std::string shape_statement(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) {
    throw Error(fmt::format("a shape is given as NAME=1,3,224,224, not `{}`", printable(text)));
  }
  Words dimensions = absl::StrSplit(text.substr(equals + 1), absl::ByAnyChar(",[] "), absl::SkipEmpty());
  for (std::string& dimension : dimensions) {
    int64_t extent = 0;
    if (absl::SimpleAtoi(dimension, &extent)) continue;
    if (absl::ascii_isdigit(dimension[0])) {
      throw Error(fmt::format("`{}` is neither a size nor a name", printable(dimension)),
                  "commas separate the dimensions, as in image=1,3,224,224");
    }
    dimension = dimension == "?" || dimension == "_" ? "-1" : quote(dimension);
  }
  return fmt::format("run shape({}, [{}])", quote(text.substr(0, equals)), fmt::join(dimensions, ", "));
}

void add_weights_option(CLI::App& app, std::filesystem::path& weights) {
  app.add_option("--weights", weights, "The .params, .weights or checkpoint, where it does not lie beside the model")
      ->type_name("FILE");
}

void add_output_options(CLI::App& app, RewriteOptions& options) {
  app.add_option("-o,--output", options.output, "Where to write; by default MODEL.rewritten.EXT, beside the model")
      ->type_name("FILE");
  app.add_option("--report", options.report, "Writes counts and times as JSON")->type_name("FILE");
  app.add_option("--html", options.page, "Draws what each rule changed on one page")->type_name("FILE");
  app.add_flag("-n,--dry-run", options.dry_run, "Does everything but write the model");
  app.add_flag("-q,--quiet", options.quiet, "Prints only errors, notes and what is forbidden");
}

void add_surgery_commands(CLI::App& app, RewriteOptions& options) {
  const Command cut(
      app, options, "cut", "Keeps the part between named values", "model.tflite --to logits", [](const Given& given) {
        return fmt::format("run cut(inputs={}, outputs={})", quoted_list(given.first), quoted_list(given.second));
      });
  const Command join(app, options, "join", "Connects outputs to inputs of the same name",
                     "head.tflite tail.tflite -o whole.tflite", [](const Given& given) {
                       return fmt::format(
                           "run join({}, connect={})", quote(given.text),
                           listed(given.first, [](std::string_view text) { return "[" + pair(text) + "]"; }));
                     });
  const Command fuse(app, options, "fuse", "Turns a region into one op",
                     "model.tflite --from a --to b --op custom.Block", [](const Given& given) {
                       if (given.text.empty() && given.function.empty()) throw Error("give --op or --function");
                       return fmt::format(
                           "run fuse(inputs={}, outputs={}, {}{}, attributes={})", quoted_list(given.first),
                           quoted_list(given.second),
                           given.text.empty() ? "function=" + quote(given.function) : "op=" + op_text(given.text),
                           given.drops_constants ? ", constants=false" : "", listed(given.attributes, attribute_pair));
                     });
  for (const Command* command : {&cut, &fuse}) {
    command->names("--from", command->given->first, "An input; may repeat");
    command->names("--to", command->given->second, "An output; may repeat")->required(command == &fuse);
  }
  join.app.add_option("other", join.given->text, "The model to join to it, before or after")
      ->required()
      ->type_name("MODEL");
  join.names("--connect", join.given->first, "Connects values of different names; may repeat", "OUT=IN");
  CLI::Option* op =
      fuse.app.add_option("--op", fuse.given->text, "The custom op; the region's constants follow its inputs")
          ->type_name("custom.NAME");
  fuse.app.add_option("--function", fuse.given->function, "Keeps the region as a graph that is called")
      ->type_name("NAME")
      ->excludes(op);
  fuse.names("--attr", fuse.given->attributes, "An attribute of the op; may repeat", "NAME=VALUE")->needs(op);
  fuse.app.add_flag("--no-constants", fuse.given->drops_constants, "The op's kernel has its own weights")->needs(op);

  const Command expose(app, options, "expose", "Makes inner values outputs too", "model.tflite features",
                       [](const Given& given) { return fmt::format("run expose({})", quoted_list(given.first)); });
  expose.names("names", expose.given->first, "The values")->required();
  const Command rename(
      app, options, "rename", "Renames values", "model.tflite StatefulPartitionedCall:0=scores",
      [](const Given& given) {
        return lines(given.first, [](const std::string& text) { return fmt::format("run rename({})", pair(text)); });
      });
  rename.names("names", rename.given->first, "The old and new names", "OLD=NEW")->required();
  const Command reorder(app, options, "reorder", "Puts named inputs or outputs first", "model.tflite boxes scores",
                        [](const Given& given) {
                          if (given.first.empty() && given.second.empty()) {
                            throw Error("name some outputs, or some inputs with --input");
                          }
                          return fmt::format("run reorder(inputs={}, outputs={})", quoted_list(given.first),
                                             quoted_list(given.second));
                        });
  reorder.names("outputs", reorder.given->second, "The outputs, in their new order");
  reorder.names("--input", reorder.given->first, "An input, in the new order; may repeat");
  const Command shape(app, options, "shape", "Fixes or frees the dimensions of inputs",
                      "model.onnx image=batch,3,224,224",
                      [](const Given& given) { return lines(given.first, shape_statement); });
  shape.names("shapes", shape.given->first, "A word frees a dimension", "NAME=1,3,...")->required();
}

}  // namespace rw::cli

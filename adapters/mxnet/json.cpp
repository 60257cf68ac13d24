// Between a symbol and its text.

#include <absl/strings/ascii.h>
#include <fmt/ranges.h>

#include "adapters/adapter.h"
#include "adapters/json/text.h"
#include "adapters/mxnet/symbol.h"
#include "dsl/limits.h"
#include "dsl/text.h"

namespace rw::mxnet {
namespace {

using nlohmann::json;

// On one line, spaced as MXNet does it.
std::string dumped(const json& value, std::string_view null = "null") {
  if (!value.is_structured()) return value.is_null() ? std::string(null) : value.dump();
  std::vector<std::string> items;
  for (const auto& item : value.items()) {
    items.push_back((value.is_object() ? json(item.key()).dump() + ": " : "") + dumped(item.value(), null));
  }
  return fmt::format("{}{}{}", value.is_object() ? '{' : '[', fmt::join(items, ", "), value.is_object() ? '}' : ']');
}

json::array_t& list_in(json& value, std::string_view key) {
  if (!value.is_array()) throw FormatError(fmt::format("\"{}\" must be a list", key));
  return value.get_ref<json::array_t&>();
}

json::object_t& object_in(json& value, std::string_view what) {
  if (!value.is_object()) throw FormatError(fmt::format("{} must be an object", what));
  return value.get_ref<json::object_t&>();
}

std::string string_in(json& object, std::string_view key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_string()) throw FormatError(fmt::format("it needs \"{}\", a string", key));
  return std::move(found->get_ref<std::string&>());
}

bool is_index(const json& value) { return value.is_number_unsigned() && value.get<uint64_t>() < INT32_MAX; }

uint32_t node_id(const json& value, size_t count) {
  if (is_index(value) && value.get<size_t>() < count) return value;
  throw FormatError(fmt::format("there is no node {}; the graph has {}", printable(dumped(value)), count));
}

// MXNet wants strings, but people also write numbers, booleans and lists.
void read_texts(json& value, std::string_view key, Texts& texts) {
  for (auto& [name, text] : object_in(value, key)) {
    texts.emplace_back(name, text.is_string() ? std::move(text.get_ref<std::string&>()) : dumped(text, "None"));
  }
}

class Parser {
 public:
  explicit Parser(Style& style) : style_(style) {}

  Symbol symbol(json& object, size_t depth) {
    if (depth > limits::kGraphNesting) {
      throw FormatError(fmt::format("graphs may nest at most {} deep", limits::kGraphNesting));
    }
    for (const char* key : {"nodes", "heads"}) {
      if (!object.contains(key)) throw FormatError(fmt::format("it has no \"{}\", so it is no MXNet symbol", key));
    }
    Symbol symbol;
    json::array_t& nodes = list_in(object["nodes"], "nodes");
    symbol.nodes.resize(nodes.size());
    for (size_t i = 0; i < nodes.size(); ++i) {
      try {
        read_node(nodes[i], nodes.size(), depth, symbol.nodes[i]);
      } catch (const FormatError& cause) {
        const std::string& name = symbol.nodes[i].name;
        throw FormatError(fmt::format("node {}{}: {}", i, name.empty() ? "" : ", " + quote(name), cause.what()));
      }
    }
    for (auto& [key, value] : object.get_ref<json::object_t&>()) {
      if (key == "heads") {
        symbol.heads = entries(value, key, nodes.size());
      } else if (key == "node_row_ptr") {
        read_result_counts(value, symbol);
      } else if (key != "nodes" && key != "arg_nodes") {
        symbol.others.emplace_back(key, dumped(value));
      }
    }
    return symbol;
  }

 private:
  std::vector<Entry> entries(json& value, std::string_view key, size_t count) {
    std::vector<Entry> entries;
    for (const json& entry : list_in(value, key)) {
      if (!entry.is_array() || entry.size() < 2 || entry.size() > 3 ||
          !std::all_of(entry.begin() + 1, entry.end(), is_index)) {
        throw FormatError(
            fmt::format("\"{}\" lists entries such as [2, 0, 0], not {}", key, printable(dumped(entry).substr(0, 40))));
      }
      style_.has_entry_versions = style_.has_entry_versions || entry.size() == 3;
      entries.push_back({node_id(entry[0], count), entry[1], entry.size() == 3 ? entry[2].get<uint32_t>() : 0});
    }
    return entries;
  }

  void read_node(json& object, size_t count, size_t depth, SymbolNode& node) {
    json::object_t& members = object_in(object, "a node");
    node.name = string_in(object, "name");
    node.op = string_in(object, "op");
    for (auto& [key, value] : members) {
      if (key == "inputs") {
        node.inputs = entries(value, key, count);
      } else if (key == "attrs" || key == "attr") {
        if (style_.attribute_key.empty()) style_.attribute_key = key == "attr" ? "attr" : "attrs";
        read_texts(value, "its attributes", node.attributes);
      } else if (key == "param") {
        style_.has_parameters = true;
        read_texts(value, "its parameters", node.parameters.emplace());
      } else if (key == "control_deps") {
        for (const json& id : list_in(value, key)) node.control_deps.push_back(node_id(id, count));
      } else if (key == "subgraphs") {
        for (json& graph : list_in(value, key)) node.subgraphs.push_back(symbol(graph, depth + 1));
      } else if (key != "name" && key != "op") {
        node.others.emplace_back(key, dumped(value));
      }
    }
    if (node.is_variable() && !node.inputs.empty()) throw FormatError("a variable can have no inputs");
  }

  // MXNet ignores these, so whoever edits a file leaves them stale.
  void read_result_counts(const json& starts, Symbol& symbol) {
    style_.has_result_counts = true;
    if (!starts.is_array() || starts.size() != symbol.nodes.size() + 1 || !std::ranges::all_of(starts, is_index) ||
        !std::is_sorted(starts.begin(), starts.end())) {
      return;
    }
    for (size_t i = 0; i < symbol.nodes.size(); ++i) {
      symbol.nodes[i].result_count = starts[i + 1].get<uint32_t>() - starts[i].get<uint32_t>();
    }
  }

  Style& style_;
};

// `"attrs": {"mxnet_version": ["int", 10600]}`
int64_t stated_number(const json& document, const std::string& name, int64_t fallback) {
  const json::json_pointer place(fmt::format("/attrs/{}/1", name));
  return document.contains(place) && document[place].is_number_integer() ? document[place].get<int64_t>() : fallback;
}

class Printer {
 public:
  explicit Printer(const Style& style) : style_(style) {}

  std::string print(const Symbol& whole) && {
    symbol(whole);
    return std::move(text_);
  }

 private:
  // Calls `fill`, which starts each item with `item` or `key`.
  void bracketed(std::string_view brackets, bool is_tall, const auto& fill) {
    text_ += brackets[0];
    levels_.push_back({is_tall, true});
    fill();
    const Level level = levels_.back();
    levels_.pop_back();
    if (level.is_tall && !level.is_empty) break_line();
    text_ += brackets[1];
  }

  void break_line() { text_.append("\n").append(2 * levels_.size(), ' '); }

  void item() {
    if (!std::exchange(levels_.back().is_empty, false)) text_ += ", ";
    if (levels_.back().is_tall) break_line();
  }

  void key(std::string_view name) {
    item();
    string(name);
    text_ += ": ";
  }

  void string(std::string_view text) {
    if (std::ranges::all_of(text, [](char c) { return absl::ascii_isprint(c) && c != '"' && c != '\\'; })) {
      text_.append("\"").append(text).append("\"");
      return;
    }
    try {
      text_ += json(text).dump();
    } catch (const json::type_error&) {
      throw FormatError(fmt::format("{} is not UTF-8, as JSON must be", quote(text)));
    }
  }

  void list(std::string_view name, const auto& items, bool is_tall, const auto& print_one) {
    constexpr size_t kMostInALine = 10;
    key(name);
    bracketed("[]", is_tall || items.size() > kMostInALine, [&] {
      for (const auto& one : items) {
        item();
        print_one(one);
      }
    });
  }

  void numbers(std::string_view name, const std::vector<uint32_t>& items) {
    list(name, items, false, [&](uint32_t number) { text_ += fmt::format_int(number).c_str(); });
  }

  void entries(std::string_view name, const std::vector<Entry>& items) {
    list(name, items, false, [&](const Entry& entry) {
      const std::array parts = {entry.node, entry.index, entry.version};
      fmt::format_to(std::back_inserter(text_), "[{}]",
                     fmt::join(std::span(parts).first(style_.has_entry_versions ? 3 : 2), ", "));
    });
  }

  void texts(std::string_view name, const Texts& items) {
    key(name);
    bracketed("{}", items.size() > 1, [&] {
      for (const auto& [attribute, text] : items) {
        key(attribute);
        string(text);
      }
    });
  }

  void others(const Texts& items) {
    for (const auto& [name, value] : items) {
      key(name);
      text_ += value;
    }
  }

  void node(const SymbolNode& node) {
    key("op");
    string(node.op);
    if (node.parameters) texts("param", *node.parameters);
    key("name");
    string(node.name);
    if (!node.attributes.empty()) texts(style_.attribute_key, node.attributes);
    entries("inputs", node.inputs);
    if (!node.control_deps.empty()) numbers("control_deps", node.control_deps);
    if (!node.subgraphs.empty()) list("subgraphs", node.subgraphs, true, [&](const Symbol& graph) { symbol(graph); });
    others(node.others);
  }

  void symbol(const Symbol& symbol) {
    std::vector<uint32_t> variables;
    std::vector<uint32_t> starts = {0};
    for (const SymbolNode& one : symbol.nodes) {
      if (one.is_variable()) variables.push_back(starts.size() - 1);
      starts.push_back(starts.back() + std::max(one.result_count, 1U));
    }
    bracketed("{}", true, [&] {
      list("nodes", symbol.nodes, true, [&](const SymbolNode& one) { bracketed("{}", true, [&] { node(one); }); });
      numbers("arg_nodes", variables);
      if (style_.has_result_counts) numbers("node_row_ptr", starts);
      entries("heads", symbol.heads);
      others(symbol.others);
    });
  }

  struct Level {
    bool is_tall;
    bool is_empty;
  };

  const Style& style_;
  std::string text_;
  std::vector<Level> levels_;
};

}  // namespace

Symbol parse_symbol(std::string_view text, Style& style) {
  json document = parse_json<json>(text);
  Symbol symbol = Parser(style).symbol(document, 0);
  style.version = stated_number(document, "mxnet_version", style.version);
  style.has_numpy_shapes = stated_number(document, "is_np_shape", 0) != 0;
  const bool is_before_1_0 = style.has_parameters || (style.version > 800 && style.version < 10000);
  if (symbol.heads.empty()) style.has_entry_versions = !style.has_parameters;
  if (style.attribute_key.empty()) style.attribute_key = is_before_1_0 ? "attr" : "attrs";
  return symbol;
}

std::string symbol_text(const Symbol& symbol, const Style& style) { return Printer(style).print(symbol); }

}  // namespace rw::mxnet

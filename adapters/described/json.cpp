#include "adapters/described/json.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include "adapters/described/described.h"
#include "adapters/described/json_data.h"
#include "dsl/text.h"

namespace rw::described {
namespace {

using rewrite::Id;

constexpr int kVersion = 1;

struct Source final : Provenance {
  std::vector<std::pair<std::string, std::string>> details() const override { return {{"container", "JSON graph"}}; }

  Json document;
  rewrite::Graph description;  // the values that the document lists come first
};

// Puts the place before the cause of any mistake.
void at_place(std::string_view list, size_t index, absl::FunctionRef<void()> read) {
  try {
    read();
  } catch (const rewrite::Error& cause) {
    throw FormatError(fmt::format("{}[{}]: {}", list, index, cause.message()));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& cause) {
    throw FormatError(fmt::format("{}[{}]: {}", list, index, json_cause(cause)));
  }
}

class Reader {
 public:
  explicit Reader(Source& source) : document_(source.document), graph_(source.description) {}

  void read() {
    if (!document_.at("rewrite_graph").is_number()) {
      throw FormatError("\"rewrite_graph\" must be a number, without quotes");
    }
    if (document_.at("rewrite_graph") != kVersion) {
      throw FormatError(fmt::format("it is a JSON graph of version {}, and this program reads version {}",
                                    printable(document_["rewrite_graph"].dump()), kVersion));
    }
    graph_.dialect = document_.value("dialect", graph_.dialect);
    graph_.opset = document_.value("opset", 0);
    each("values", [&](const Json& json) {
      graph_.values.push_back(read_value(json));
      if (!ids_.try_emplace(json.at("name").get<std::string>(), ids_.size()).second) {
        throw FormatError("another value has its name");
      }
    });
    each("inputs", [&](const Json& name) { graph_.inputs.push_back(declared(name)); });
    each("nodes", [&](const Json& json) {
      rewrite::Node& node =
          graph_.nodes.emplace_back(rewrite::Node{.op = json.at("op"), .name = json.value("name", "")});
      for (const Json& name : json.at("results")) node.results.push_back(declared(name));
      for (const auto& [name, data] : member(json, "attributes").items()) node.attributes[name] = read_data(data);
    });
    each("nodes", [&, node = graph_.nodes.begin()](const Json& json) mutable {
      for (const Json& name : member(json, "operands")) {
        node->operands.push_back(name.is_null() ? rewrite::kAbsent : known(name));
      }
      ++node;
    });
    each("outputs", [&](const Json& name) { graph_.outputs.push_back(known(name)); });
  }

 private:
  static const Json& member(const Json& json, const char* key) {
    static const Json kNothing;
    return json.contains(key) ? json[key] : kNothing;
  }

  void each(const char* key, auto read) const {
    const Json& list = document_.at(key);
    if (!list.is_array()) throw FormatError(fmt::format("`{}` must be a list", key));
    for (size_t i = 0; i < list.size(); ++i) at_place(key, i, [&] { read(list[i]); });
  }

  // A result or an input need not be listed.
  Id declared(const std::string& name) {
    const auto [entry, is_new] = ids_.try_emplace(name, ids_.size());
    if (is_new) graph_.values.push_back({name});
    return entry->second;
  }

  Id known(const std::string& name) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) throw FormatError(fmt::format("there is no value named {}", quote(name)));
    return found->second;
  }

  const Json& document_;
  rewrite::Graph& graph_;
  absl::flat_hash_map<std::string, Id> ids_;
};

class Writer {
 public:
  Writer(const Source& source, const Graph& graph)
      : source_(source), old_(source.description), journal_(journal(old_, graph, nullptr)) {}

  Json document() const {
    Json json = Json::object();
    for (const auto& [key, entry] : source_.document.items()) {
      json[key] = key == "values" || key == "nodes" ? Json() : entry;
    }
    if (journal_.opset != old_.opset) json["opset"] = journal_.opset;
    json["values"] = values();
    json["inputs"] = names(journal_.inputs);
    json["outputs"] = names(journal_.outputs);
    Json origins = Json::array();
    Json changed = Json::array();
    Json& nodes = json["nodes"] = Json::array();
    for (const Id id : journal_.order) {
      const bool is_old = id < old_.nodes.size();
      nodes.push_back(node(id));
      origins.push_back(is_old ? Json(id) : Json());
      if (is_old && nodes.back() != source_.document["nodes"][id]) changed.push_back(id);
    }
    json["journal"] = {{"origins", origins}, {"changed_nodes", changed}, {"removed_nodes", journal_.removed_nodes}};
    return json;
  }

 private:
  Json names(const std::vector<Id>& ids) const {
    Json list = Json::array();
    for (const Id id : ids) {
      const auto& values = id < old_.values.size() ? journal_.changed_values : journal_.added_values;
      list.push_back(id == rewrite::kAbsent ? Json()
                                            : Json((values.contains(id) ? values.at(id) : old_.values[id]).name));
    }
    return list;
  }

  Json values() const {
    const Json& listed = source_.document["values"];
    Json list = Json::array();
    for (Id id = 0; id < old_.values.size(); ++id) {
      const auto changed = journal_.changed_values.find(id);
      const bool is_changed = changed != journal_.changed_values.end();
      if (std::ranges::binary_search(journal_.removed_values, id) || (id >= listed.size() && !is_changed)) continue;
      list.push_back(id < listed.size() ? listed[id] : Json::object());
      if (is_changed) write_value(changed->second, list.back());
    }
    for (const auto& [id, value] : journal_.added_values) write_value(value, list.emplace_back(Json::object()));
    return list;
  }

  Json node(Id id) const {
    const bool is_old = id < old_.nodes.size();
    const auto& nodes = is_old ? journal_.changed_nodes : journal_.added_nodes;
    const rewrite::Node& node = nodes.contains(id) ? nodes.at(id) : old_.nodes[id];
    Json json = is_old ? source_.document["nodes"][id] : Json{{"op", node.op}};
    if (!is_old && !node.name.empty()) json["name"] = node.name;
    if (!node.operands.empty() || json.contains("operands")) json["operands"] = names(node.operands);
    json["results"] = names(node.results);
    if (is_old ? journal_.opset != old_.opset : !node.attributes.empty()) {
      json["attributes"] = data_json(node.attributes);
    }
    return json;
  }

  const Source& source_;
  const rewrite::Graph& old_;
  rewrite::Journal journal_;
};

class JsonAdapter final : public Adapter {
 public:
  bool recognises(std::string_view bytes) const override {
    return starts_as_json_object(bytes) && bytes.find("\"rewrite_graph\"") != std::string_view::npos;
  }
  std::string blank() const override {
    return R"({"rewrite_graph": 1, "values": [], "nodes": [], "inputs": [], "outputs": []})";
  }

  void read(Model& model) const override {
    auto source = std::make_unique<Source>();
    try {
      source->document = parse_json<Json>(model.file->bytes());
      Reader(*source).read();
    } catch (const Json::exception& cause) {
      throw FormatError(json_cause(cause));
    }
    model.graph = build(source->description);
    model.provenance = std::move(source);
  }

  OriginShifts take_in(Model&, Model&, std::vector<std::string>&) const override { return {}; }

  // An item of a list on each line, so that two files compare well.
  void write(const Model& model, OutputFiles& out, std::vector<std::string>&) const override {
    const Json json = Writer(dynamic_cast<const Source&>(*model.provenance), model.graph).document();
    const auto text = [](const Json& part) { return part.dump(-1, ' ', false, Json::error_handler_t::replace); };
    std::string_view before_entry = "{\n  ";
    for (const auto& [key, entry] : json.items()) {
      out.main().write(fmt::format("{}{}: ", std::exchange(before_entry, ",\n  "), text(key)));
      const bool is_long = (key == "values" || key == "nodes") && !entry.empty();
      for (size_t i = 0; is_long && i < entry.size(); ++i) {
        out.main().write((i == 0 ? "[\n    " : ",\n    ") + text(entry[i]));
      }
      out.main().write(is_long ? "\n  ]" : text(entry));
    }
    out.main().write("\n}\n");
  }
};

}  // namespace

const Adapter& adapter() {
  static const JsonAdapter kAdapter;
  return kAdapter;
}

}  // namespace rw::described

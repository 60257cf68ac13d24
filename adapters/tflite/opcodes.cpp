#include "adapters/tflite/opcodes.h"

#include <absl/strings/numbers.h>

#include "adapters/tflite/metadata.h"

namespace rw::tflite {
namespace {

int64_t code_named(std::string_view name) {
  if (name.starts_with(kCustomPrefix)) return kCustomCode;
  if (int code = 0;
      name.starts_with(kNewerOpPrefix) && absl::SimpleAtoi(std::string(name.substr(kNewerOpPrefix.size())), &code)) {
    return code;
  }
  const auto* found = std::ranges::find(kBuiltins, name, &Builtin::name);
  return found == kBuiltins.end() ? -1 : found - kBuiltins.begin();
}

}  // namespace

Opcodes::Opcodes(const Source& source, const Graph& graph)
    : graph_(graph), old_(source.model.tables(kModel["operator_codes"])), new_indices_(old_.size(), -1) {
  for (uint32_t op = 0; op < graph.interner.op_count(); ++op) codes_.add(code_named(graph.interner.op_name(OpId{op})));
  refuse_foreign_ops(graph, "TFLite", [&](NodeId node) { return codes_[graph[node].op] < 0; });
}

void Opcodes::number_kept() {
  for (size_t index = 0; index < new_indices_.size(); ++index) {
    if (new_indices_[index] < 0) continue;
    new_indices_[index] = static_cast<int>(entries_.size());
    entries_.push_back({old_[index], OpId::Input, static_cast<int>(old_[index].integer(kOperatorCode["version"]))});
  }
}

int Opcodes::index_of_new(OpId op, int version) {
  const auto [known, is_new] = indices_.try_emplace({op, version});
  if (!is_new) return known->second;
  const auto same = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.old && entry.version == version && op_name_of(entry.old) == graph_.interner.op_name(op);
  });
  known->second = static_cast<int>(same - entries_.begin());
  if (same == entries_.end()) entries_.push_back({Table(), op, version});
  return known->second;
}

std::string Opcodes::runtime_needed() const {
  std::string latest;
  for (const Entry& entry : entries_) {
    if (entry.old && !has_lowered) continue;
    const std::string release =
        first_runtime_with(entry.old ? op_name_of(entry.old) : graph_.interner.op_name(entry.op), entry.version);
    if (release.empty() && has_lowered) return "";
    if (is_later_release(release, latest)) latest = release;
  }
  return latest;
}

Ref Opcodes::write(TableWriter& writer) const {
  constexpr int64_t kHighestOldCode = 127;
  std::vector<Ref> tables;
  for (const Entry& entry : entries_) {
    Fields fields;
    if (!entry.old) {
      const int64_t code = codes_[entry.op];
      fields.set(kOperatorCode["builtin_code"], code)
          .set(kOperatorCode["deprecated_builtin_code"], std::min(code, kHighestOldCode));
      fields.set(kOperatorCode["version"], entry.version);
      if (code == kCustomCode) {
        fields.link(kOperatorCode["custom_code"],
                    writer.string(graph_.interner.op_name(entry.op).substr(kCustomPrefix.size())));
      }
    }
    tables.push_back(writer.table(kOperatorCode, entry.old, fields));
  }
  return writer.tables(tables);
}

}  // namespace rw::tflite

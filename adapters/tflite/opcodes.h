// The operator codes of a model that is being written. The runtime refuses a model for any entry that it lacks, used
// or not, so only those in use stay.
#pragma once

#include <map>

#include "adapters/tflite/source.h"
#include "adapters/tflite/table_writer.h"

namespace rw::tflite {

class Opcodes {
 public:
  // Throws FormatError, with a list, if the graph has ops that TFLite does not.
  Opcodes(const Source& source, const Graph& graph);

  void keep(int64_t old_index) { new_indices_[old_index] = 0; }
  void number_kept();
  int index_of_kept(int64_t old_index) const { return new_indices_[old_index]; }
  int index_of_new(OpId op, int version);
  int64_t code_of(OpId op) const { return codes_[op]; }

  // The latest release that a new op needs; empty if there is no new op.
  std::string runtime_needed() const;
  Ref write(TableWriter& writer) const;

  bool has_lowered = false;  // some op has a lower version than it had, so all decide which runtime is needed

 private:
  struct Entry {
    Table old;
    OpId op;
    int version;
  };

  const Graph& graph_;
  Vector<Table> old_;
  IdVector<OpId, int64_t> codes_;
  std::vector<int> new_indices_;
  std::vector<Entry> entries_;
  std::map<std::pair<OpId, int>, int> indices_;
};

}  // namespace rw::tflite

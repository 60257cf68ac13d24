#include "api/state.h"

namespace rewrite {

Model::State::State(rw::Model model) : contents(std::make_shared<Contents>(Contents{.model = std::move(model)})) {
  stamp_new_files();
}

void Model::State::stamp_new_files() {
  for (const std::filesystem::path& file : rw::files_of(contents->model)) mapped.try_emplace(file, file);
}

void Model::State::require_intact() const {
  for (const auto& [path, stamp] : mapped) stamp.require_intact();
}

Model::State::Turn::Turn(State& state) : state_(state), lock_(state.mutex) {
  if (state.is_busy) throw Error("a function or a callback cannot use the model that it was called for");
  if (state.is_spoilt) throw Error("an earlier error left the model half joined or frozen", "load it again");
  state.require_intact();
  state.is_busy = true;
}

// Reading the file again costs nothing unless it is needed, so only a model that has changed is copied beforehand.
void Model::State::all_or_nothing(absl::FunctionRef<void()> work) {
  rw::Model& model = contents->model;
  std::optional<rw::GraphState> before = model.graph.changed() ? std::optional(model.graph.snapshot()) : std::nullopt;
  has_changed_provenance = false;
  try {
    work();
    if (has_changed_provenance) stamp_new_files();
  } catch (...) {
    is_spoilt = true;
    require_intact();  // which may be the real cause
    if (before) {
      model.graph.restore(std::move(*before));
    } else {
      contents = std::make_shared<Contents>(Contents{.folder = contents->folder, .model = rw::read_again(model)});
    }
    is_spoilt = before && has_changed_provenance;
    throw;
  }
}

}  // namespace rewrite

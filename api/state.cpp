#include "api/state.h"

namespace rewrite {

Model::State::State(rw::Model model) : contents(std::make_shared<Contents>(Contents{.model = std::move(model)})) {
  for (const std::filesystem::path& file : rw::files_of(contents->model)) mapped.emplace_back(file);
}

Model::State::Turn::Turn(State& state) : state_(state), lock_(state.mutex) {
  if (state.is_busy) throw Error("a function or a callback cannot use the model that it was called for");
  if (state.is_spoilt) throw Error("an earlier error left the model half joined or frozen", "load it again");
  for (const rw::FileStamp& file : state.mapped) file.require_intact();
  state.is_busy = true;
}

// Reading the file again costs nothing unless it is needed, so only a model that has changed is copied beforehand.
void Model::State::all_or_nothing(absl::FunctionRef<void()> work) {
  rw::Model& model = contents->model;
  std::optional<rw::GraphState> before = model.graph.changed() ? std::optional(model.graph.snapshot()) : std::nullopt;
  has_changed_provenance = false;
  try {
    work();
  } catch (...) {
    is_spoilt = true;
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

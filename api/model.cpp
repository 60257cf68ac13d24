// Loading, saving and copying.
#include <fmt/format.h>

#include "api/state.h"
#include "dsl/text.h"
#include "rewrite/rules.h"

namespace rewrite {
namespace {

namespace fs = std::filesystem;

// No file lies in this folder, so a model that is there finds nothing beside it.
constexpr std::string_view kMemory = "<memory>";

// Made if it is not there, and taken away again if nothing comes to lie in it.
class NewFolder {
 public:
  explicit NewFolder(fs::path path) : path_(std::move(path)) {
    std::error_code ignored;
    if (!create_directory(path_, ignored)) path_.clear();
  }
  NewFolder(const NewFolder&) = delete;
  ~NewFolder() {
    std::error_code ignored;
    const auto is_file = [&](const fs::directory_entry& entry) { return !entry.is_directory(ignored); };
    if (!path_.empty() && std::ranges::none_of(fs::recursive_directory_iterator(path_, ignored), is_file)) {
      remove_all(path_, ignored);
    }
  }

 private:
  fs::path path_;
};

uint64_t size_of(const rw::Model& model) {
  uint64_t size = model.file->bytes().size();
  for (const fs::path& file : model.provenance->companions()) {
    std::error_code error;
    const uint64_t more = file_size(file, error);
    size += error ? 0 : more;
  }
  return size;
}

rw::Pulse writing(const rw::Model& model, const OnProgress& on_progress) {
  rw::Pulse pulse(on_progress);
  if (on_progress) pulse.begin("writing", size_of(model));
  return pulse;
}

}  // namespace

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

Model Model::load(const fs::path& path, const fs::path& weights) {
  const rw::FileStamp before(path);
  Model model(std::make_unique<State>(rw::load_model(path, weights)));
  before.require_intact();
  return model;
}

Model Model::from_bytes(std::string bytes, const fs::path& weights) {
  const auto held = std::make_shared<const std::string>(std::move(bytes));
  return from_view(*held, held, weights);
}

Model Model::from_view(std::string_view bytes, std::shared_ptr<const void> owner, const fs::path& weights) {
  auto file = std::make_shared<const rw::InputFile>(fs::path(kMemory) / "model", bytes, std::move(owner));
  return Model(std::make_unique<State>(rw::load_model(std::move(file), weights)));
}

fs::path Model::output_path(const fs::path& path) const {
  const State::Turn model(*state_);
  if (path.empty() && model->file->path().parent_path() == kMemory) {
    throw Error("a model from memory has no place of its own", "name a file");
  }
  return rw::output_file(*model, path);
}

Saved Model::save(const fs::path& path, const SaveOptions& options) const {
  Saved saved{output_path(path)};
  const State::Turn model(*state_);
  const NewFolder folder(options.dry_run || model->provenance->folder().empty() ? "" : saved.path.parent_path());
  rw::OutputFiles files(saved.path, options.dry_run ? rw::Destination::Nowhere : rw::Destination::Disk,
                        writing(*model, options.on_progress));
  rw::refuse_to_break(*model, files);  // before the long part
  saved.notes = rw::write_model(*model, files);
  rw::refuse_to_break(*model, files);
  state_->require_intact();
  files.commit();
  saved.bytes = files.size();
  saved.companions = files.companions();
  return saved;
}

std::string Model::to_bytes(const OnProgress& on_progress) const {
  const State::Turn model(*state_);
  rw::OutputFiles files(fs::path(kMemory) / "output" / model->file->path().filename(), rw::Destination::Memory,
                        writing(*model, on_progress));
  files.main().reserve(model->file->bytes().size());
  rw::write_model(*model, files);
  state_->require_intact();
  return files.main().take();
}

std::string Model::dialect() const { return State::Turn(*state_)->graph.dialect(); }
std::vector<fs::path> Model::files() const { return rw::files_of(*State::Turn(*state_)); }
uint64_t Model::file_bytes() const { return size_of(*State::Turn(*state_)); }

Model Model::copy() const {
  {
    const State::Turn model(*state_);
    if (!model->graph.changed()) {
      auto state = std::make_unique<State>(rw::read_again(*model));
      state->contents->folder = state_->contents->folder;
      state->mapped = state_->mapped;
      return Model(std::move(state));
    }
  }
  const std::vector<fs::path> own = files();
  if (own.size() == 1) return from_bytes(to_bytes());
  const auto folder = std::make_shared<const rw::TemporaryFolder>();
  Model copy = load(save(folder->path() / own[0].filename()).path);
  copy.state_->contents->folder = folder;
  return copy;
}

Model Model::cut(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) const {
  Model part = copy();
  const std::string statement =
      fmt::format("run cut(inputs={}, outputs={})", rw::quoted_list(inputs), rw::quoted_list(outputs));
  Rules({{RuleSource::Kind::Text, statement, "cut"}}, {}).apply(part);
  return part;
}

}  // namespace rewrite

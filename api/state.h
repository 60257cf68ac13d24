// What a public Model holds.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "adapters/formats.h"
#include "engine/io/file_stamp.h"
#include "engine/io/temporary_folder.h"
#include "rewrite/model.h"

namespace rewrite {

// All that the graph and the arrays that were handed out may be views of.
struct Contents {
  std::shared_ptr<const rw::TemporaryFolder> folder;
  std::set<std::shared_ptr<const void>> rules;
  rw::Model model;
};

struct Model::State {
  // Holds the model for one call. Throws Error if it cannot be used.
  class Turn {
   public:
    explicit Turn(State& state);
    Turn(const Turn&) = delete;
    ~Turn() { state_.is_busy = false; }
    rw::Model* operator->() const { return &state_.contents->model; }
    rw::Model& operator*() const { return state_.contents->model; }

   private:
    State& state_;
    std::scoped_lock<std::recursive_mutex> lock_;
  };

  explicit State(rw::Model model);
  // Throws Error if a file that it maps was overwritten in place.
  void require_intact() const;
  // For the tools that work on the graph itself.
  static State& of(const Model& model) { return *model.state_; }
  // Runs `work`, and takes back its changes if it throws.
  void all_or_nothing(absl::FunctionRef<void()> work);

  std::shared_ptr<Contents> contents;
  std::map<std::filesystem::path, rw::FileStamp> mapped;
  rw::IdVector<rw::NodeId, std::string_view> node_authors;  // of the latest rules, if they were asked to name them
  std::recursive_mutex mutex;
  bool is_busy = false;
  bool has_changed_provenance = false;  // in the latest work
  bool is_spoilt = false;

 private:
  void stamp_new_files();
};

}  // namespace rewrite

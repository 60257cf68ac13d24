// Loads and saves models in whichever format they have. Both throw Error, naming the file and the cause.
#pragma once

#include "adapters/adapter.h"
#include "engine/other_model.h"
#include "engine/standard_library.h"

namespace rw {

// The contents say what a file is, not its name. `weights` names its companion, where that does not lie beside it.
Model load_model(const std::filesystem::path& path, const std::filesystem::path& weights = {});

Model load_model(std::shared_ptr<const InputFile> file, const std::filesystem::path& weights);
// The model as it was loaded.
Model read_again(const Model& model);

// Its own first, then its companions, then those of the models that were joined to it.
std::vector<std::filesystem::path> files_of(const Model& model);
// Throws Error if the output would leave the model, or one that was joined to it, without its companions.
void refuse_to_break(const Model& model, const OutputFiles& out);

// `model.tflite` gives `model.rewritten.tflite`, beside it or in the folder that is asked for. A model that is a
// folder gives a folder, unless a file of some format is asked for.
std::filesystem::path output_file(const Model& model, const std::filesystem::path& asked);

// For `run join`. The model and the notes must outlive it.
ModelLoader loader_for(Model& model, std::vector<std::string>& notes);

// A model with an empty main graph.
Model blank_model(std::string_view dialect);

// The output's extension picks the writer; one that names no format keeps the model's. For another format, rules must
// have lowered every op to that dialect. An unchanged model is copied byte for byte. Gives the adapter's notes.
// Nothing appears until `out` is committed.
std::vector<std::string> write_model(const Model& model, OutputFiles& out);

// Whether ops with this prefix belong to a format of their own.
bool names_a_format(std::string_view prefix);

// The built-in rule files, and the names of all dialects.
const StandardLibrary& standard_library();

}  // namespace rw

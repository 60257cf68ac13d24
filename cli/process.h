#pragma once

namespace rw::cli {

// The settings of the whole process, which a library may not make.
void prepare_process();

}  // namespace rw::cli

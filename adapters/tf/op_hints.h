// `run adapter("op_hints")`: each region that an OpHint marks becomes one stub op.
#pragma once

namespace rw {
class Driver;
}

namespace rw::tf {

// The markers that the stubs read and feed stay, and so do their names. Throws Error for a region that is not closed
// and for malformed markers.
void replace_hinted_regions(Driver& driver);

}  // namespace rw::tf

#pragma once

namespace rw {

class Driver;

// The nodes of a cycle use each other, so counting uses does not tell when nothing else needs them. This erases such
// cycles, and what only they needed, in time linear in the graph. Gives whether there were any.
bool erase_dead_cycles(Driver& driver);

}  // namespace rw

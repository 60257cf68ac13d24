rw_library(rw_engine)
target_link_libraries(rw_engine
  PUBLIC rw_dsl absl::flat_hash_map absl::flat_hash_set absl::function_ref absl::inlined_vector absl::strings
  PRIVATE absl::node_hash_set Eigen3::Eigen re2::re2)
# Their loops over weights are written to be vectorized. No result changes: nothing here looks at floating-point traps.
set_source_files_properties(tensor/arithmetic.cpp tensor/elements.cpp tensor/strided.cpp PROPERTIES COMPILE_OPTIONS
                            "$<$<NOT:$<CONFIG:Debug>>:-O3>;-fno-trapping-math")

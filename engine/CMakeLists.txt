rw_library(rw_engine)
target_link_libraries(rw_engine
  PUBLIC rw_dsl absl::flat_hash_map absl::flat_hash_set absl::function_ref absl::inlined_vector absl::strings
  PRIVATE absl::node_hash_set Eigen3::Eigen re2::re2)

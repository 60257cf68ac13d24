rw_library(rw_api)
target_link_libraries(rw_api PUBLIC rw_adapters)

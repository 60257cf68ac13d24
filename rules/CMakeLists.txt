rw_library(rw_rules)
rw_embed(rw_rules rw)

// The whole library. It keeps no global state, prints nothing, and reports mistakes by throwing `rewrite::Error`.
#pragma once

#include "rewrite/adapter.h"
#include "rewrite/model.h"
#include "rewrite/rules.h"

#pragma once

#include "base/json_text.h"
#include "text/jinja/value.h"

namespace trainctl::jinja {

/// What Python's `json.loads` would give. Its strings, keys too, are traced to `source`.
Value from_json(const OrderedJson& json, Source source = no_source);

}  // namespace trainctl::jinja

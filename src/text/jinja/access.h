#pragma once

#include "text/jinja/value.h"

namespace trainctl::jinja {

/// `object.name`: Python's attribute if there is one, and else the item. So `schema.items` is a method.
Value attribute_of(const Value& object, const Value& name);
/// `object[key]`: the item if there is one, and else the attribute.
Value item_of(const Value& object, const Value& key);
/// `object[start:stop:step]`, where what is left out is none.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace trainctl::jinja

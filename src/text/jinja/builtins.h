#pragma once

#include <deque>

#include "text/jinja/arguments.h"

namespace trainctl::jinja {

/// A filter, a test or a method.
using Builtin = Value (*)(const Value& subject, Arguments& arguments);
using Builtins = std::map<std::string_view, Builtin>;

// These throw for a name that is not implemented.
Builtin filter_named(std::string_view name);
Builtin test_named(std::string_view name);
Builtin method_named(const Value& object, std::string_view name);

/// The filters that go through a sequence. `filter_named` knows them too.
const Builtins& sequence_filters();

inline Value call_builtin(Builtin builtin, std::string_view name, const Value& subject, Arguments arguments) {
  Value result = builtin(subject, arguments);
  arguments.finish(name);
  return result;
}

bool is_global_function(std::string_view name);
/// A new namespace lives in `namespaces`.
Value call_function(std::string_view name, Arguments arguments, std::deque<Entries>& namespaces);

}  // namespace trainctl::jinja

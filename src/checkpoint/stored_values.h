#pragma once

#include <algorithm>
#include <stdexcept>

#include "config/codec.h"

namespace trainctl {

inline void require(bool holds) {
  if (!holds) throw std::out_of_range("the preprocessing contradicts itself");
}

template <class Enum>
std::string_view name_of(Enum value) {
  return enum_names<Enum>.at(static_cast<std::size_t>(value));
}

template <class Enum>
Enum named(const std::string& name) {
  const auto* found = std::ranges::find(enum_names<Enum>, name);
  require(found != enum_names<Enum>.end());
  return static_cast<Enum>(found - enum_names<Enum>.begin());
}

}  // namespace trainctl

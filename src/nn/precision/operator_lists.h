#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/autocast.h"

namespace trainctl {

/// Operators that run in autocast's lower type, and in float32, whatever its own lists say. A name is ATen's, such as
/// `pow` for all its overloads or `pow.Tensor_Scalar` for one.
struct OperatorLists {
  std::vector<std::string> lower;
  std::vector<std::string> fp32;
};

/// The operator's overloads, by their full names. Throws BadValue if there is none.
std::vector<std::string> overloads_of(const std::string& name);

/// Lays the lists over autocast's defaults, for the whole process and in place of any earlier ones.
void overlay_autocast(const OperatorLists& lists);

/// For a layer that does an operator's work with other operators. If that one is listed, it decides for all of them.
class OperatorScope {
 public:
  OperatorScope(const std::string& name, const Tensor& input);
  Tensor cast(const Tensor& tensor) const { return type_ ? tensor.to(*type_) : tensor; }

 private:
  std::optional<at::ScalarType> type_;
  std::optional<NoAutocast> inside_;
};

}  // namespace trainctl

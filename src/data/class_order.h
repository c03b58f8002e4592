#pragma once

#include <string>
#include <vector>

#include "core/model_needs.h"

namespace trainctl {

/// The order of classes and categories: numbers in their own order, then text.
bool comes_before(const std::string& a, const std::string& b);

/// The classes that the model is to have, given those `found` in the data, which are sorted. A trained head decides
/// their order, and may add some that the data lacks. Throws BadKey if the head would fit, but it is not known which
/// label is which output.
std::vector<std::string> classes_for_model(std::vector<std::string> found, const ModelNeeds& needs);

/// Whether these are only numbers or `LABEL_n`, which say nothing of what a head's outputs mean.
bool are_placeholders(const std::vector<std::string>& labels);

}  // namespace trainctl

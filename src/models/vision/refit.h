#pragma once

#include "core/batch.h"

namespace trainctl {

// They fit a pretrained tensor to other images: a transformer's positions to another size, as the library does, and a
// first convolution to grey. Any other tensor comes back as it is.

Tensor refit_as_timm(const std::string& name, const Tensor& stored, at::IntArrayRef shape);
Tensor refit_as_transformers(const std::string& name, const Tensor& stored, at::IntArrayRef shape);

}  // namespace trainctl

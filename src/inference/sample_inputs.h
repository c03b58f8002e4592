#pragma once

#include "core/data_info.h"
#include "core/objective.h"
#include "inference/sample_gallery.h"

namespace trainctl {

// Each takes a batch of one sample.

/// Adds the row, the text or the image, from what the model got.
void show_input(const Batch& batch, const DataInfo& data, ShownSample& shown);

/// Adds the image twice: with its true masks or boxes, and with those that were found.
void show_overlays(const ImagePredictor& predictor, const Tensors& outputs, const Batch& batch, const DataInfo& data,
                   ShownSample& shown);

/// A number that was held as a float32 in units of `spread`, with the digits that are its own.
std::string without_noise(double value, double spread);

/// Without padding.
std::string decoded_text(const Tensor& ids, const Tokenizer& tokenizer);

}  // namespace trainctl

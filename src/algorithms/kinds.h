#pragma once

#include "config/fields.h"
/// Each algorithm's keys stay in its own file, beside what it does.

namespace trainctl::algorithms {

Kind agc();
Kind alibi();
Kind augmix();
Kind blurpool();
Kind channels_last();
Kind colout();
Kind cutmix();
Kind cutout();
Kind ema();
Kind factorize();
Kind ghost_batchnorm();
Kind label_smoothing();
Kind layer_freezing();
Kind mixup();
Kind no_op_model();
Kind progressive_resizing();
Kind randaugment();
Kind sam();
Kind scale_schedule();
Kind selective_backprop();
Kind seq_length_warmup();
Kind squeeze_excite();
Kind stochastic_depth();
Kind swa();

}  // namespace trainctl::algorithms

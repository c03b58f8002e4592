#pragma once

#include "inference/decoder.h"
#include "train/run/stored_run.h"

namespace trainctl {

/// For `model`, which is the run's and is ready for inference. Both must outlive it.
Decoder decoder_for(const StoredRun& run, Model& model, const GenerationChoices& choices, bool is_chat,
                    std::int64_t seed);

}  // namespace trainctl

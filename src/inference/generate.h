#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "inference/token_sampling.h"
#include "recipe/device_request.h"

namespace trainctl {

struct GenerateOptions {
  std::string prompt;
  std::optional<DeviceRequest> device;
  std::int64_t max_new_tokens = 0;
  SamplingSettings sampling;
  std::optional<std::int64_t> seed;
  std::vector<std::string> stops;
  bool hides_prompt = false;
};

/// Writes the prompt and its continuation, token by token.
void generate(const std::string& checkpoint, const GenerateOptions& options, ByteSink& output);

}  // namespace trainctl

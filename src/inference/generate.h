#pragma once

#include "base/files.h"
#include "inference/generation_settings.h"
#include "recipe/device_request.h"

namespace trainctl {

struct GenerateOptions {
  std::optional<std::string> prompt;
  std::optional<fs::path> prompt_file;
  std::optional<std::string> prompt_field;
  std::optional<std::string> system;
  std::optional<bool> is_chat;  ///< Left out, as the model was trained.
  std::optional<DeviceRequest> device;
  GenerationChoices choices;
  std::optional<std::int64_t> seed;
  std::int64_t batch_size = 8;
  bool hides_prompt = false;
};

/// Continues a text or answers a message, token by token. A file of prompts gives JSON Lines. Without any prompt, a
/// chat model holds a conversation on a terminal, or answers what is piped in.
void generate(const std::string& checkpoint, const GenerateOptions& options, ByteSink& output);

}  // namespace trainctl

#include "base/error.h"
#include "text/chat/chat_template.h"
#include "text/jinja/budget.h"

namespace trainctl {
namespace {

const Conversation& fuzzed_conversation(bool has_tools) {
  static const Conversation plain{.messages = OrderedJson::parse(R"([{"role": "user", "content": " naïve 你好\n"},
      {"role": "assistant", "content": "<think>x</think>Three."}, {"role": "user", "content": "And?"},
      {"role": "assistant", "content": ""}])")};
  static const Conversation with_tools{
      .messages = OrderedJson::parse(R"([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go"},
        {"role": "assistant", "content": "", "reasoning_content": "Hm.",
         "tool_calls": [{"function": {"name": "f", "arguments": {"a": [1, 2.5, null, true]}}}]},
        {"role": "tool", "content": "3"}, {"role": "assistant", "content": "Three."}])"),
      .tools = OrderedJson::parse(R"([{"function": {"name": "f", "parameters": {"properties": {"a": {}}}}}])")};
  return has_tools ? with_tools : plain;
}

/// It lacks most characters, so that its tokens never spell the text.
TokenizerPtr tokenizer_with(std::string_view source) {
  Assets files = {{"chat_template.jinja", std::string(source)},
                  {"tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": "</s>"})"},
                  {"tokenizer.json", R"({"model": {"type": "BPE", "vocab": {"e": 0, " ": 1, "\n": 2}, "merges": []},
                    "added_tokens": [{"id": 3, "content": "<s>", "special": true, "rstrip": true},
                                     {"id": 4, "content": "</s>", "special": true, "lstrip": true}]})"}};
  return std::make_shared<Tokenizer>(std::move(files), "the fuzzer");
}

}  // namespace
}  // namespace trainctl

/// The input is a chat template. It must give either an Error or tokens with their mask.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace trainctl;
  // Under the sanitizers, the usual limits would take too long to reach.
  const jinja::Budget budget({.steps = 30'000, .bytes = 2'000'000, .text_size = 20'000});
  try {
    const ChatTemplate chat_template(tokenizer_with({data, size}), "the fuzzer");
    chat_template.encode(fuzzed_conversation(size % 2 == 0), size % 5);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}

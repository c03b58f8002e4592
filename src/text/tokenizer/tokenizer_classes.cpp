#include "text/tokenizer/tokenizer_classes.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/json_text.h"
#include "text/tokenizer/class_stages.h"

namespace trainctl {
namespace {

using nlohmann::json;
using Family = TokenizerFamily;

std::string named_class(const TokenizerSource& source) {
  static const std::map<std::string, std::string> by_model_type = {{"bert", "BertTokenizer"},
                                                                   {"distilbert", "BertTokenizer"},
                                                                   {"electra", "BertTokenizer"},
                                                                   {"mpnet", "MPNetTokenizer"},
                                                                   {"gpt2", "GPT2Tokenizer"},
                                                                   {"bart", "RobertaTokenizer"},
                                                                   {"roberta", "RobertaTokenizer"},
                                                                   {"gemma", "GemmaTokenizer"},
                                                                   {"gemma2", "GemmaTokenizer"},
                                                                   {"gemma3", "GemmaTokenizer"},
                                                                   {"gemma3_text", "GemmaTokenizer"},
                                                                   {"qwen3", "Qwen2Tokenizer"},
                                                                   {"t5", "T5Tokenizer"},
                                                                   {"xlm-roberta", "XLMRobertaTokenizer"}};
  if (source.origin == TokenizerSource::Origin::file) return plain_tokenizer_class;
  // For these models, `AutoTokenizer` overrules the class that their files name.
  const std::string model_type = source.model_config.value("model_type", "");
  if (is_among(model_type, {"ministral", "mistral", "mixtral", "modernbert", "phi3"})) return plain_tokenizer_class;
  if (model_type == "qwen2") return "Qwen2Tokenizer";
  for (const json* file : {&source.config, &source.model_config}) {
    if (const json name = member(*file, "tokenizer_class"); name.is_string()) return name;
  }
  const auto known = by_model_type.find(model_type);
  if (known != by_model_type.end()) return known->second;
  if (source.origin == TokenizerSource::Origin::folder && !source.config.contains("do_lower_case")) {
    return plain_tokenizer_class;
  }
  if (!source.stages.at("model").contains("merges")) return "BertTokenizer";
  return source.origin == TokenizerSource::Origin::vocabulary ? "GPT2Tokenizer" : plain_tokenizer_class;
}

}  // namespace

/// Some byte-level tokenizers, such as DeepSeek's, name Llama's class, which would lose their spaces.
std::string tokenizer_class_of(const TokenizerSource& source) {
  const std::string name = named_class(source);
  const json pre_tokenizers = stages_in(member(source.stages, "pre_tokenizer"), "pretokenizers");
  const auto is_byte_level = [](const json& stage) { return member(stage, "type") == "ByteLevel"; };
  const bool is_misnamed = name.starts_with("LlamaTokenizer") && std::ranges::any_of(pre_tokenizers, is_byte_level);
  return is_misnamed ? plain_tokenizer_class : name;
}

Family family_of(const std::string& python_class, TokenizerSource::Origin origin) {
  const std::string name = replace_all(replace_all(python_class, "TokenizerFast", ""), "Tokenizer", "");
  if (is_among(name, {"Bert", "ConvBert", "DistilBert", "Electra", "MobileBert", "SqueezeBert"})) return Family::bert;
  if (name == "MPNet") return Family::mpnet;
  if (name == "GPT2") return Family::gpt2;
  if (is_among(name, {"Bart", "Longformer", "Roberta"})) return Family::roberta;
  if (name == "Qwen2") return Family::qwen2;
  if (origin != TokenizerSource::Origin::vocabulary) {
    if (name == "Llama") return Family::llama;
    if (name == "Gemma") return Family::gemma;
    if (name == "T5") return Family::t5;
    if (name == "XLMRoberta") return Family::xlm_roberta;
    if (python_class == "TokenizersBackend") return Family::plain;
    if (is_among(name, {"PreTrained", "Bloom", "CodeGen", "GPTNeoX"})) return Family::plain;
  }
  throw BadValue("tokenizer_class: ", python_class);
}

json usual_roles(Family family) {
  switch (family) {
    case Family::bert:
      return {{"pad_token", "[PAD]"},
              {"unk_token", "[UNK]"},
              {"cls_token", "[CLS]"},
              {"sep_token", "[SEP]"},
              {"mask_token", "[MASK]"}};
    case Family::gpt2:
      return {{"bos_token", "<|endoftext|>"}, {"eos_token", "<|endoftext|>"}, {"unk_token", "<|endoftext|>"}};
    case Family::llama: return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
    case Family::gemma:
      return {{"bos_token", "<bos>"},
              {"eos_token", "<eos>"},
              {"unk_token", "<unk>"},
              {"pad_token", "<pad>"},
              {"mask_token", "<mask>"}};
    case Family::qwen2:
      return {{"eos_token", "<|endoftext|>"}, {"unk_token", "<|endoftext|>"}, {"pad_token", "<|endoftext|>"}};
    case Family::t5: return {{"eos_token", "</s>"}, {"unk_token", "<unk>"}, {"pad_token", "<pad>"}};
    case Family::mpnet:
    case Family::roberta:
    case Family::xlm_roberta:
      return {{"bos_token", "<s>"},
              {"eos_token", "</s>"},
              {"cls_token", "<s>"},
              {"sep_token", "</s>"},
              {"unk_token", family == Family::mpnet ? "[UNK]" : "<unk>"},
              {"pad_token", "<pad>"},
              {"mask_token", "<mask>"}};
    default: return json::object();
  }
}

}  // namespace trainctl

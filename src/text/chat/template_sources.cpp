#include "text/chat/template_sources.h"

#include "base/json_text.h"
#include "io/files/text_stream.h"
#include "text/chat/chat_template.h"
#include "text/tokenizer/tokenizer_sources.h"

namespace trainctl {
namespace {

constexpr const char* template_file = "chat_template.jinja";

/// It needs no token but the one that ends a text, so a base model can learn it.
std::string simple_template(const Tokenizer& tokenizer) {
  if (!tokenizer.special().end) throw BadValue("simple needs a tokenizer with an end token; name another tokenizer");
  std::string opening;
  for (const TokenId id : tokenizer.opening()) opening += tokenizer.bytes_of(id);
  return cat("{{- ", compact_json(opening), " -}}\n", R"({%- for message in messages -%}
  {%- if message.role == "assistant" -%}
    {{- "Assistant:\n" -}}
    {{- message.content + eos_token -}}
  {%- else -%}
    {{- (message.role | capitalize) + ":\n" + message.content + "\n" -}}
  {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
  {{- "Assistant:\n" -}}
{%- endif -%}
)");
}

std::string template_in_file(const fs::path& file) {
  constexpr std::size_t largest = 1U << 20U;
  TextStream stream(file, std::nullopt);
  std::string text;
  for (std::string more; !(more = stream.next_chunk()).empty();) {
    text += more;
    if (text.size() > largest) throw BadValue(file, " is too large for a template; check the path");
  }
  return text;
}

std::string template_of_model(const std::string& name) {
  const TokenizerPtr other = load_tokenizer(name);
  if (!ChatTemplate::exists_in(*other)) throw BadValue(name, " has no chat template; name an instruct model");
  const Assets& files = other->files();
  if (files.contains(template_file)) return files.at(template_file);
  const auto written = nlohmann::json::parse(files.at("tokenizer_config.json")).at("chat_template");
  if (!written.is_string()) throw BadValue(name, " has several chat templates; save one as a file, and name that");
  return written;
}

std::string template_named(const std::string& name, const Tokenizer& tokenizer) {
  if (name == "simple") return simple_template(tokenizer);
  if (std::error_code absent; fs::is_regular_file(name, absent)) return template_in_file(name);
  if (name.ends_with(".jinja") || name.ends_with(".j2")) throw BadValue(name, ": no such file; check the path");
  return template_of_model(name);
}

}  // namespace

TokenizerPtr with_chat_template(const Tokenizer& tokenizer, const std::string& name) {
  Assets files = tokenizer.files();
  std::erase_if(files, [](const auto& file) { return file.first.ends_with(".jinja"); });
  files[template_file] = template_named(name, tokenizer);
  return std::make_shared<Tokenizer>(std::move(files), name);
}

}  // namespace trainctl

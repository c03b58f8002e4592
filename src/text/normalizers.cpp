#include "text/normalizers.h"

#include <algorithm>
#include <array>
#include <map>

#include "text/precompiled_charsmap.h"
#include "text/stage_settings.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

using nlohmann::json;

bool is_ideograph(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 7> ranges = {{{0x3400, 0x4dbf},
                                                                    {0x4e00, 0x9fff},
                                                                    {0xf900, 0xfaff},
                                                                    {0x20000, 0x2a6df},
                                                                    {0x2a700, 0x2b81f},
                                                                    {0x2b920, 0x2ceaf},
                                                                    {0x2f800, 0x2fa1f}}};
  return code >= 0x3400 &&
         std::ranges::any_of(ranges, [&](const auto& range) { return code >= range.first && code <= range.second; });
}

std::string cleaned_for_bert(std::string_view text, bool cleans, bool spaces_ideographs) {
  std::string result;
  for_each_character(text, [&](const Character& character) {
    const bool is_layout = character.code == '\t' || character.code == '\n' || character.code == '\r';
    if (cleans && !is_layout && (character.code == 0xfffd || is_invisible(character.code))) return;
    if (spaces_ideographs && is_ideograph(character.code)) {
      result += cat(' ', character.bytes, ' ');
    } else {
      result += cleans && is_white_space(character.code) ? " " : character.bytes;
    }
  });
  return result;
}

Normaliser to_normal_form(NormalForm form) {
  return {[form](std::string_view text) { return in_normal_form(text, form); }};
}

std::vector<Normaliser> bert_normalisers(const json& stage) {
  const bool cleans = setting_or(stage, "clean_text", true);
  const bool spaces = setting_or(stage, "handle_chinese_chars", true);
  const bool lowers = setting_or(stage, "lowercase", true);
  std::vector<Normaliser> passes;
  passes.push_back({[=](std::string_view text) { return cleaned_for_bert(text, cleans, spaces); }});
  if (setting_or(stage, "strip_accents", lowers)) {
    passes.push_back(to_normal_form(NormalForm::nfd));
    passes.push_back({[](std::string_view text) { return without_marks(text, true); }});
  }
  if (lowers) passes.push_back({in_lower_case});
  return passes;
}

std::vector<Normaliser> strip_normalisers(const json& stage) {
  std::vector<Normaliser> passes;
  if (stage.at("strip_left").get<bool>()) {
    passes.push_back({[](std::string_view text) { return std::string(without_space_at_start(text)); }, true});
  }
  if (stage.at("strip_right").get<bool>()) {
    passes.push_back({[](std::string_view text) { return std::string(without_space_at_end(text)); }});
  }
  return passes;
}

/// A text that the stage puts in.
std::string inserted_by(const json& stage, const char* key) {
  constexpr std::size_t longest = 64;
  auto text = stage.at(key).get<std::string>();
  if (text.size() > longest) throw BadValue("a normalizer that inserts more than ", longest, " bytes");
  return text;
}

Normaliser replace_normaliser(const json& stage) {
  return {[pattern = pattern_of(stage), content = inserted_by(stage, "content")](std::string_view text) {
    std::string result;
    if (text.empty()) return result;
    std::string_view rest = text;
    pattern->for_each_match(text, [&](std::string_view match) {
      result.append(rest.begin(), match.begin());
      result += content;
      rest = {match.end(), text.end()};
    });
    result += rest;
    return result;
  }};
}

Normaliser prepend_normaliser(const json& stage) {
  const auto prepend = [prefix = inserted_by(stage, "prepend")](std::string_view text) {
    return text.empty() ? std::string() : cat(prefix, text);
  };
  return {prepend, true};
}

Normaliser precompiled_normaliser(const json& stage) {
  const auto charsmap = std::make_shared<PrecompiledCharsmap>(stage.at("precompiled_charsmap").get<std::string>());
  return {[charsmap](std::string_view text) { return charsmap->apply(text); }};
}

}  // namespace

std::vector<Normaliser> read_normaliser(const std::string& type, const json& stage) {
  static const std::map<std::string, NormalForm> forms = {
      {"NFC", NormalForm::nfc}, {"NFD", NormalForm::nfd}, {"NFKC", NormalForm::nfkc}, {"NFKD", NormalForm::nfkd}};
  if (forms.contains(type)) return {to_normal_form(forms.at(type))};
  if (type == "Lowercase") return {Normaliser{in_lower_case}};
  if (type == "StripAccents") return {Normaliser{[](std::string_view text) { return without_marks(text, false); }}};
  if (type == "BertNormalizer") return bert_normalisers(stage);
  if (type == "Strip") return strip_normalisers(stage);
  if (type == "Replace") return {replace_normaliser(stage)};
  if (type == "Prepend") return {prepend_normaliser(stage)};
  if (type == "Precompiled") return {precompiled_normaliser(stage)};
  throw BadValue("the normalizer ", type);
}

}  // namespace trainctl

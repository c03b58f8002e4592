#include "text/tokenizer/normalizers.h"

#include <algorithm>
#include <array>
#include <map>

#include "text/tokenizer/precompiled_charsmap.h"
#include "text/tokenizer/stage_settings.h"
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

std::string cleaned_for_bert(std::string_view text, bool cleans, bool spaces_ideographs, Alignment* alignment) {
  Rewriter result(text, alignment);
  for_each_character(text, [&](const Character& character) {
    if (character.code >= ' ' && character.code <= '~') return;
    const bool is_layout = character.code == '\t' || character.code == '\n' || character.code == '\r';
    if (cleans && !is_layout && (character.code == 0xfffd || is_invisible(character.code))) {
      result.replace(character.bytes, "");
    } else if (spaces_ideographs && is_ideograph(character.code)) {
      result.replace(character.bytes, cat(' ', character.bytes, ' '));
    } else if (cleans && is_white_space(character.code)) {
      result.replace(character.bytes, " ");
    }
  });
  return result.finish();
}

Normaliser to_normal_form(NormalForm form) {
  return {[form](std::string_view text, Alignment* alignment) { return in_normal_form(text, form, alignment); }};
}

Normaliser mark_stripper(bool only_nonspacing) {
  return {[=](std::string_view text, Alignment* alignment) { return without_marks(text, only_nonspacing, alignment); }};
}

std::vector<Normaliser> bert_normalisers(const json& stage) {
  const bool cleans = setting_or(stage, "clean_text", true);
  const bool spaces = setting_or(stage, "handle_chinese_chars", true);
  const bool lowers = setting_or(stage, "lowercase", true);
  std::vector<Normaliser> passes;
  passes.push_back(
      {[=](std::string_view text, Alignment* alignment) { return cleaned_for_bert(text, cleans, spaces, alignment); }});
  if (setting_or(stage, "strip_accents", lowers)) {
    passes.push_back(to_normal_form(NormalForm::nfd));
    passes.push_back(mark_stripper(true));
  }
  if (lowers) passes.push_back({in_lower_case});
  return passes;
}

std::string stripped_at_start(std::string_view text, Alignment* alignment) {
  Rewriter result(text, alignment);
  result.replace({text.begin(), without_space_at_start(text).begin()}, "");
  return result.finish();
}

std::string stripped_at_end(std::string_view text, Alignment* /*alignment*/) {
  return std::string(without_space_at_end(text));
}

std::vector<Normaliser> strip_normalisers(const json& stage) {
  std::vector<Normaliser> passes;
  if (stage.at("strip_left").get<bool>()) passes.push_back({stripped_at_start, true});
  if (stage.at("strip_right").get<bool>()) passes.push_back({stripped_at_end});
  return passes;
}

/// A text that the stage puts in.
std::string inserted_by(const json& stage, const char* key) {
  constexpr std::size_t longest = 64;
  auto text = stage.at(key).get<std::string>();
  if (text.size() > longest) throw BadValue("a normalizer that inserts more than ", longest, " bytes");
  return text;
}

/// `tokenizers` lets the content stand for the last character up to the match's end. That is kept for white space and
/// for an empty match. Any other match would lose its start, so its content stands for all of it.
void replace_match(std::string_view text, std::string_view match, std::string_view content, Rewriter& result) {
  const std::size_t end = span_within(text, match).end;
  if (match.empty() && end > 0) {
    const std::string_view before = character_before(text, end).bytes;
    result.replace(before, cat(before, content));
    return;
  }
  if (match.size() > 1 && without_space_at_start(match).empty()) {
    const std::string_view last = character_before(match, match.size()).bytes;
    result.replace({match.begin(), last.begin()}, "");
    match = last;
  }
  result.replace(match, content);
}

Normaliser replace_normaliser(const json& stage) {
  return {[pattern = pattern_of(stage), content = inserted_by(stage, "content")](std::string_view text,
                                                                                 Alignment* alignment) {
    if (text.empty()) return std::string();
    Rewriter result(text, alignment);
    pattern->for_each_match(text, [&](std::string_view match) { replace_match(text, match, content, result); });
    return result.finish();
  }};
}

Normaliser prepend_normaliser(const json& stage) {
  const auto prepend = [prefix = inserted_by(stage, "prepend")](std::string_view text, Alignment* alignment) {
    return with_prefix(text, prefix, alignment);
  };
  return {prepend, true};
}

Normaliser precompiled_normaliser(const json& stage) {
  const auto charsmap = std::make_shared<PrecompiledCharsmap>(stage.at("precompiled_charsmap").get<std::string>());
  return {[charsmap](std::string_view text, Alignment* alignment) { return charsmap->apply(text, alignment); }};
}

}  // namespace

std::vector<Normaliser> read_normaliser(const std::string& type, const json& stage) {
  static const std::map<std::string, NormalForm> forms = {
      {"NFC", NormalForm::nfc}, {"NFD", NormalForm::nfd}, {"NFKC", NormalForm::nfkc}, {"NFKD", NormalForm::nfkd}};
  if (forms.contains(type)) return {to_normal_form(forms.at(type))};
  if (type == "Lowercase") return {Normaliser{in_lower_case}};
  if (type == "StripAccents") return {mark_stripper(false)};
  if (type == "BertNormalizer") return bert_normalisers(stage);
  if (type == "Strip") return strip_normalisers(stage);
  if (type == "Replace") return {replace_normaliser(stage)};
  if (type == "Prepend") return {prepend_normaliser(stage)};
  if (type == "Precompiled") return {precompiled_normaliser(stage)};
  throw BadValue("the normalizer ", type);
}

std::string with_prefix(std::string_view text, std::string_view prefix, Alignment* alignment) {
  if (text.empty()) return {};
  if (alignment != nullptr && !prefix.empty()) {
    const std::size_t first = first_character(text).bytes.size();
    alignment->add({0, first}, {0, prefix.size() + first});
  }
  std::string result;
  result.reserve(prefix.size() + text.size());
  result += prefix;
  result += text;
  return result;
}

}  // namespace trainctl

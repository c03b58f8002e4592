#include "data/table/spellings.h"

#include <algorithm>

namespace trainctl {

namespace {

bool is_upper(char character) { return character >= 'A' && character <= 'Z'; }
bool is_lower(char character) { return character >= 'a' && character <= 'z'; }

/// Beside such answers, NA is what R writes for none.
bool is_answer(const std::string& word) {
  constexpr std::array<std::string_view, 12> answers = {"no", "yes", "y", "n",    "true",   "false",
                                                        "t",  "f",   "m", "male", "female", "ok"};
  return std::ranges::count(answers, lower(word)) > 0;
}

bool is_spelt_like(const std::string& word, const std::string& model) {
  return std::ranges::equal(word, model, [](char a, char b) { return is_upper(b) ? is_upper(a) : is_lower(a); });
}

bool is_acronym(const std::string& word) {
  return word.size() >= 2 && word.size() <= 5 && std::ranges::all_of(word, is_upper) && !is_answer(word);
}

}  // namespace

std::vector<std::string> words_like_na(const ColumnSurvey& column) {
  std::vector<std::string> words;
  if (2 * column.texts <= column.values()) return words;
  for (const auto& [na, count] : column.spellings_of_na) {
    const auto is_sibling = [&](const auto& other) {
      return is_spelt_like(other.first, na) && !is_answer(other.first);
    };
    const auto acronyms =
        std::ranges::count_if(column.spellings, [](const auto& other) { return is_acronym(other.first); });
    const bool is_frequent_acronym =
        na == "NA" && acronyms == std::ssize(column.spellings) && 20 * count >= column.texts;
    if (is_frequent_acronym || std::ranges::any_of(column.spellings, is_sibling)) words.push_back(na);
  }
  return words;
}

std::vector<std::string> common_spellings(const ColumnSurvey& column) {
  std::map<std::string, std::map<std::string, std::int64_t>> by_word;
  for (const auto& [text, spelling] : column.spellings) by_word[word_of(text)][normalized(text)] += spelling.count;
  std::vector<std::string> apart;
  for (const auto& [word, counts] : by_word) {
    std::vector<std::pair<std::string, std::int64_t>> spellings(counts.begin(), counts.end());
    std::ranges::stable_sort(spellings, std::greater(), [](const auto& spelling) { return spelling.second; });
    const std::int64_t usual = spellings[0].second;
    std::erase_if(spellings, [&](const auto& spelling) {
      const std::int64_t count = spelling.second;
      return (count < 10 || 20 * count < usual) && (count < 3 || 2 * count < usual);
    });
    // Spreadsheets write TRUE, and Python True.
    if (spellings.size() < 2 || word == "true" || word == "false") continue;
    for (const auto& [text, count] : spellings) apart.push_back(text);
  }
  return apart;
}

}  // namespace trainctl

#include <cstdlib>
#include <fstream>

#include "recipe/recipe.h"

/// The input is a recipe file, then command-line words, each after a zero byte. It must give either an Error or a
/// recipe whose dump reads back the same.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace trainctl;
  std::vector<std::string> words = split({data, size}, std::string_view("\0", 1));
  // Inputs that could name other files on this machine are left out.
  if (std::string_view(data, size).find_first_of("/~\\") != std::string_view::npos) return -1;
  std::ofstream("input.yaml", std::ios::binary) << words[0];
  words[0] = "input.yaml";

  std::string dump;
  try {
    dump = Recipe(parse_arguments(words, {})).to_yaml();
  } catch (const Error&) {
    return 0;
  }
  if (Recipe({}, Recipe::parse_stored(dump, "the dump")).to_yaml() != dump) std::abort();
  return 0;
}

#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <random>

#include "base/files.h"
#include "config/binding.h"
#include "config/yaml_reader.h"

namespace trainctl::test {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;

struct TempFolder : ScratchFile {
  TempFolder() : ScratchFile(fs::temp_directory_path() / ("trainctl-test-" + hex(std::random_device{}()))) {
    make_folder(path());
  }
  fs::path operator/(const std::string& name) const { return path() / name; }
};

inline std::string contents_of(const fs::path& path) { return File::to_read(path, ExitCode::bad_data).take(1U << 30U); }

inline Node yaml(const std::string& text) {
  Problems problems;
  Node node = parse_yaml(text, {"test.yaml", 1}, problems);
  problems.throw_if_any();
  return node;
}

/// The entry `key` of `Base`'s registry, with these fields.
template <class Base>
std::unique_ptr<Base> entry(const std::string& key, const std::string& fields) {
  auto hparams = Base::registry().find(key)->make();
  Problems problems;
  read_hparams(*hparams, yaml(fields), problems);
  problems.throw_if_any();
  return std::unique_ptr<Base>(static_cast<Base*>(hparams.release()));
}

/// The exit code of the Error that `action` throws, or `ok`.
ExitCode code_of(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code();
  }
  return ExitCode::ok;
}

}  // namespace trainctl::test

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/json_text.h"

/// The `.wandb` file of an offline run: Record messages of wandb_internal.proto, in LevelDB's log format.
namespace trainctl::wandb {

/// What `wandb.init` is told. Empty texts are left out.
struct RunDescription {
  std::string id;
  std::string entity;
  std::string project;
  std::string group;
  std::string job_type;
  std::string name;
  std::string notes;
  std::vector<std::string> tags;
  OrderedJson config;
  std::int64_t start_seconds = 0;
};

/// Gives the bytes of one file, piece by piece.
class FileEncoder {
 public:
  std::string start(const RunDescription& run);
  /// `values` is an object. Steps must increase.
  std::string history(std::int64_t step, const OrderedJson& values);
  std::string finish(const OrderedJson& summary, std::int64_t exit_code);

 private:
  std::string record(unsigned type, std::string_view message);

  std::size_t length_ = 0;
  std::int64_t records_ = 0;
};

}  // namespace trainctl::wandb

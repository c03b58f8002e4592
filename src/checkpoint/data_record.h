#pragma once

#include "checkpoint/checkpoint.h"

/// How a checkpoint stores what it knows of its data.
namespace trainctl {

std::string data_record_to_json(const DataRecord& record);
/// Throws as nlohmann::json does, or std::out_of_range.
DataRecord data_record_from_json(const std::string& text);

void store_history(const SampleHistory& history, Checkpoint& checkpoint);

/// Of a checkpoint that has a `data_record` and its tensors. Errors call it `name`.
Provenance stored_provenance(const Checkpoint& checkpoint, const std::string& name);

}  // namespace trainctl

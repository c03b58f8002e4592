#pragma once

#include <string>

#include "remote/repository.h"

namespace trainctl {

// Data that only a checkpoint names is read if it is on this machine. Nothing is fetched for it, and nothing is kept.

/// Holds all data to that, for the rest of the process.
void confine_data();
bool is_data_confined();

/// Comes before any download of data, and throws if data is confined. `what` is the file that is missing.
void require_unconfined(const std::string& what);

/// The folder or Hub id `name`. For confined data, a Hub id stands for its folder in the cache.
Repository& open_data_repository(const std::string& name, Repository::Type type);

/// A file of a data set on the Hub.
fs::path hub_dataset_file(const std::string& id, const std::string& file, std::int64_t retries);

}  // namespace trainctl

#include "distributed/devices.h"

#include <ATen/detail/CUDAHooksInterface.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "distributed/placement.h"

namespace trainctl::dist {

namespace {

constexpr const char* visible_gpus = "CUDA_VISIBLE_DEVICES";

int gpu_count() { return at::detail::getCUDAHooks().deviceCount(); }

}  // namespace

std::string accelerator_to_device(const std::string& accelerator) {
  if (accelerator == "cpu") return "cpu";
  if (accelerator == "gpu") return "cuda";
  throw Error(ExitCode::bad_recipe, "device: ", accelerator,
              accelerator == "mps" ? " is for Apple's GPUs, which are not supported" : " is not known",
              "; choose from cpu, gpu");
}

std::vector<std::string> parse_devices(const std::string& accelerator, const std::optional<std::string>& devices) {
  std::vector<std::string> ids;
  const int present = accelerator_to_device(accelerator) == "cpu" ? 1 : gpu_count();
  if (!devices) {
    if (present == 0) throw Error(ExitCode::surroundings, "device: no GPU can be used; add --device cpu");
    while (std::ssize(ids) < present) ids.push_back(cat(ids.size()));
    return ids;
  }
  for (const std::string& part : split(*devices, ",")) {
    const std::string digits(trim(part));
    if (digits.empty() || digits.size() > 6 || digits.find_first_not_of("0123456789") != std::string::npos) {
      throw Error(ExitCode::bad_recipe, "--devices: ", in_quotes(digits),
                  " is not a device's number; write a list like 0,1");
    }
    const std::string id = cat(std::stoi(digits));
    if (std::ranges::count(ids, id) > 0) {
      throw Error(ExitCode::bad_recipe, "--devices: ", id, " is there twice; name each once");
    }
    ids.push_back(id);
  }
  return ids;
}

void keep_one_gpu_visible(int position) {
  std::string id = cat(position);
  if (const auto visible = text_variable(visible_gpus)) {
    const std::vector<std::string> ids = split(*visible, ",");
    if (position >= std::ssize(ids)) {
      throw Error(ExitCode::surroundings, "device ", position, ": ", visible_gpus, " has only ", *visible,
                  "; number the devices from 0 within it");
    }
    id = trim(ids[static_cast<std::size_t>(position)]);
  }
  ::setenv(visible_gpus, id.c_str(), 1);
}

void check_single_device_visible(const std::string& accelerator) {
  if (accelerator_to_device(accelerator) == "cpu") return;
  if (text_variable(visible_gpus).value_or(",").find(',') != std::string::npos) {
    throw Error(ExitCode::surroundings, visible_gpus, ": does not name exactly one device; set it for each rank");
  }
  if (gpu_count() != 1) throw Error(ExitCode::surroundings, "device: no GPU can be used; add --device cpu");
}

void log_device_info(const std::string& accelerator, const std::vector<std::string>& device_ids) {
  const std::string device = accelerator_to_device(accelerator);
  for (const std::string& id : device_ids) {
    log::debug("device ", id, ": ", device, device == "cpu" ? ", " + counted(usable_cores(), "core") : "");
  }
}

}  // namespace trainctl::dist

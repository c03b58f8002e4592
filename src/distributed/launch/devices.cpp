#include "distributed/launch/devices.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "distributed/launch/cuda_loader.h"
#include "distributed/launch/placement.h"

namespace trainctl::dist {

namespace {

constexpr const char* visible_gpus = "CUDA_VISIBLE_DEVICES";

bool is_built_for_gpus() { return at::detail::getCUDAHooks().isBuilt(); }

}  // namespace

int count_gpus() { return is_built_for_gpus() ? at::detail::getCUDAHooks().deviceCount() : 0; }

int count_gpus_from_outside() {
  if (!is_built_for_gpus()) return 0;
  const pid_t child = ::fork();
  if (child < 0) throw std::system_error(errno, std::generic_category());
  if (child == 0) {
    ::close(STDERR_FILENO);  // LibTorch warns of a missing driver.
    std::_Exit(count_gpus());
  }
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

Error no_gpu() {
  const auto& [cause, remedy] = gpu_obstacle();
  return Error(ExitCode::environment, "device: ", cause, "; ", remedy, ", or add --device cpu");
}

std::string accelerator_to_device(const std::string& accelerator) {
  if (accelerator == "cpu") return "cpu";
  if (accelerator == "gpu") return "cuda";
  throw Error(ExitCode::bad_recipe, "device: ", accelerator,
              accelerator == "mps" ? " is for Apple's GPUs, which are not supported" : " is not known",
              "; choose from cpu, gpu");
}

std::vector<std::string> parse_devices(const std::string& accelerator, const std::optional<std::string>& devices,
                                       Repeats repeats) {
  std::vector<std::string> ids;
  const bool is_gpu = accelerator_to_device(accelerator) != "cpu";
  const int present = is_gpu ? count_gpus_from_outside() : 1;
  if (present == 0) throw no_gpu();
  if (!devices) {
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
    if (repeats == Repeats::refused && std::ranges::count(ids, id) > 0) {
      throw Error(ExitCode::bad_recipe, "--devices: ", id, " is there twice; name each once");
    }
    if (is_gpu && std::stoi(id) >= present) {
      throw Error(ExitCode::environment, "--devices: there is no GPU ", id,
                  "; those that can be used are numbered 0 to ", present - 1);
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
      throw Error(ExitCode::environment, "device ", position, ": ", visible_gpus, " has only ", *visible,
                  "; number the devices from 0 within it");
    }
    id = trim(ids[static_cast<std::size_t>(position)]);
  }
  ::setenv(visible_gpus, id.c_str(), 1);
}

void check_single_device_visible(const std::string& accelerator) {
  if (accelerator_to_device(accelerator) == "cpu") return;
  if (text_variable(visible_gpus).value_or(",").find(',') != std::string::npos) {
    throw Error(ExitCode::environment, visible_gpus, ": does not name exactly one device; set it for each rank");
  }
  if (count_gpus() != 1) throw no_gpu();
}

void log_device_info(const std::string& accelerator, const std::vector<std::string>& device_ids) {
  const std::string device = accelerator_to_device(accelerator);
  for (const std::string& id : device_ids) {
    log::debug("device ", id, ": ", device, device == "cpu" ? ", " + counted(usable_cores(), "core") : "");
  }
}

}  // namespace trainctl::dist

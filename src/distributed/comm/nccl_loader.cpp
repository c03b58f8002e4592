#include "distributed/comm/nccl_loader.h"

#include <dlfcn.h>

#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "distributed/comm/nccl.h"

namespace trainctl::dist {

namespace {

constexpr const char* module_name = "libtrainctl_nccl.so";
constexpr const char* module_symbol = "trainctl_nccl_module";

void* find_module_symbol() {
  if (void* preloaded = ::dlsym(RTLD_DEFAULT, module_symbol)) return preloaded;
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  for (const fs::path& file : {folder / module_name, folder.parent_path() / "lib/trainctl" / module_name}) {
    if (!path_exists(file)) continue;
    void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (void* symbol = library != nullptr ? ::dlsym(library, module_symbol) : nullptr) return symbol;
    throw BadValue(::dlerror(), "; use the PyTorch that trainctl was built for");
  }
  throw BadValue(module_name, " is missing; build with NCCL's and CUDA's headers, or install trainctl's wheel");
}

std::string nccl_release(int version) { return cat(version / 10000, '.', version / 100 % 100); }

const NcclModule* load_module() {
  try {
    const NcclModule* module = reinterpret_cast<decltype(&trainctl_nccl_module)>(find_module_symbol())();
    // The backend's options hold an ncclConfig_t, which grows from one minor release to the next.
    const std::string loaded = nccl_release(module->loaded_version);
    const std::string compiled = nccl_release(module->compiled_version);
    if (loaded != compiled) {
      throw BadValue("NCCL is ", loaded, ", but trainctl was built for ", compiled,
                     "; install that release, or build trainctl against this PyTorch");
    }
    return module;
  } catch (const BadValue& reason) {
    log::warning("the GPUs exchange tensors through the host, which is slow: ", reason.what());
    return nullptr;
  }
}

}  // namespace

void configure_nccl(const Placement& place, bool is_deterministic) {
  const auto set_default = [](const char* name, const char* value) { ::setenv(name, value, 0); };
  // It would listen on an outward interface even for one machine.
  const std::string interface = text_variable("GLOO_SOCKET_IFNAME").value_or(place.is_one_node() ? "lo" : "");
  if (!interface.empty()) set_default("NCCL_SOCKET_IFNAME", interface.c_str());
  // Sums that an NVLink switch makes do not repeat exactly.
  if (is_deterministic) set_default("NCCL_ALGO", "^NVLS");
  // The backend's own threads would abort the process, with a stack trace. The Watchdog ends the run in their place.
  // torchrun sets the first of these to 1 unasked, so it is overwritten.
  ::setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "0", 1);
  set_default("TORCH_NCCL_RETHROW_CUDA_ERRORS", "0");
  set_default("TORCH_NCCL_ENABLE_MONITORING", "0");
  set_default("TORCH_NCCL_DUMP_ON_TIMEOUT", "0");
  // A pipeline's sends and receives are ordered for one stream on purpose.
  set_default("TORCH_NCCL_SHOW_EAGER_INIT_P2P_SERIALIZATION_WARNING", "0");
}

const NcclModule* nccl_module() {
  static const NcclModule* const module = load_module();
  return module;
}

}  // namespace trainctl::dist

#include "base/installation.h"

namespace trainctl {

std::optional<fs::path> shipped_folder() {
  std::error_code ignored;
  const fs::path prefix = fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  for (const fs::path& folder : {prefix / "share/trainctl", prefix}) {
    if (!prefix.empty() && path_exists(folder / "recipes/quickstart.yaml")) return folder;
  }
  return std::nullopt;
}

std::string arrow_remedy() {
  const std::optional<fs::path> shipped = shipped_folder();
  const bool is_wheel = shipped && path_exists(*shipped / "../../launcher.py");
  return is_wheel ? "install the extra trainctl[parquet]" : "build with -Dparquet=enabled";
}

std::optional<std::string> certificate_authorities() {
  if (std::string named = variable_or("SSL_CERT_FILE"); !named.empty()) return named;
  // Only an archive or a wheel has this file. Their libcurl does not know where this system keeps its own.
  const std::optional<fs::path> shipped = shipped_folder();
  if (!shipped || !path_exists(*shipped / "cacert.pem")) return std::nullopt;
  for (const char* own :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (path_exists(own)) return own;
  }
  return *shipped / "cacert.pem";
}

}  // namespace trainctl

#include "remote/object_store_hparams.h"

#include <algorithm>

#include "config/checker.h"
#include "remote/http.h"
#include "remote/local_store.h"
#include "remote/s3_store.h"

namespace trainctl {
namespace {

/// The name is not repeated in the error, in case the user wrote the secret itself there.
std::string required_variable(std::string_view key, const std::string& name) {
  std::string value = variable_or(name.c_str(), "");
  if (value.empty()) throw Error(ExitCode::bad_recipe, key, ": the variable that it names is not set; export it");
  return value;
}

bool is_variable_name(const std::string& name) {
  const bool is_access_key = name.size() == 20 && (name.starts_with("AKIA") || name.starts_with("ASIA"));
  return !is_access_key && std::ranges::all_of(name, [](unsigned char character) {
    return std::isalnum(character) != 0 || character == '_';
  });
}

}  // namespace

void ObjectStoreHparams::describe(Fields& f) {
  f.required("provider", provider, "s3 is any S3-compatible host; google_storage takes HMAC keys; local is a folder.");
  f.required("container", container, "The bucket, or the folder.");
  f("key_environ", key_environ,
    "The name of the variable that holds the access key. Default: AWS_ACCESS_KEY_ID. For local: the parent folder.");
  f("secret_environ", secret_environ,
    "The name of the variable that holds the secret. Default: AWS_SECRET_ACCESS_KEY.");
  f("region", region, "The bucket's region. Default: AWS_REGION, or us-east-1.");
  f("host", host, "The server. TLS is used unless it starts with http://.");
  f("port", port, "The server's port.", {.min = 1, .max = 65535});
  f("extra_init_kwargs", extra_init_kwargs, "Only `secure: false`, which turns TLS off.");
}

void ObjectStoreHparams::resolve(Checker& check) {
  for (const auto& [key, name] : {std::pair("key_environ", key_environ), std::pair("secret_environ", secret_environ)}) {
    if (name && !is_variable_name(*name)) {
      check.fail(key, "takes the name of a variable, not the credential; export it, and write its name here");
    }
  }
  if (host && host->find_first_of("@?") != std::string::npos) {
    check.fail("host", "must not hold credentials; name them with key_environ and secret_environ");
  }
  if (port && !host) check.fail("port", "has no host to go with; set host");
  for (const Node& extra : extra_init_kwargs.children) {
    const std::string key = "extra_init_kwargs." + extra.key;
    if (extra.key != "secure") check.fail(key, "is not supported; only `secure` is");
    check.attempt(key, [&] { Codec<bool>::read(extra); });
  }
  if (provider != Provider::local) return;
  for (const auto& [key, value] :
       {std::pair("secret_environ", secret_environ), std::pair("region", region), std::pair("host", host)}) {
    if (value) check.fail(key, "means nothing to the provider local; remove it");
  }
}

std::string ObjectStoreHparams::endpoint() const {
  if (!host && provider == Provider::s3) return "";
  std::string address = host.value_or("storage.googleapis.com");
  while (address.ends_with('/')) address.pop_back();
  const Node* secure = extra_init_kwargs.find("secure");
  if (!is_http_url(address)) {
    address.insert(0, secure == nullptr || Codec<bool>::read(*secure) ? "https://" : "http://");
  }
  return port ? cat(address, ':', *port) : address;
}

std::unique_ptr<ObjectStore> ObjectStoreHparams::connect(std::int64_t retries, OnSignal on_signal) const {
  if (provider == Provider::local) {
    return open_local_store(fs::path(key_environ ? required_variable("key_environ", *key_environ) : "") / container);
  }
  return open_s3_store(
      {.bucket = container,
       .region = region.value_or(variable_or("AWS_REGION", variable_or("AWS_DEFAULT_REGION", "us-east-1"))),
       .endpoint = endpoint(),
       .key = key_environ ? required_variable("key_environ", *key_environ) : variable_or("AWS_ACCESS_KEY_ID", ""),
       .secret = secret_environ ? required_variable("secret_environ", *secret_environ)
                                : variable_or("AWS_SECRET_ACCESS_KEY", ""),
       .session_token =
           key_environ.value_or("AWS_ACCESS_KEY_ID") == "AWS_ACCESS_KEY_ID" ? variable_or("AWS_SESSION_TOKEN", "") : "",
       .retries = retries,
       .on_signal = on_signal});
}

}  // namespace trainctl

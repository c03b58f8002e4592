#include "remote/s3_store.h"

#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentials.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/config/EndpointResolver.h>
#include <aws/core/utils/HashingUtils.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListMultipartUploadsRequest.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>

#include <cstdlib>
#include <deque>
#include <future>
#include <random>
#include <sstream>

#include "base/installation.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "remote/http.h"

namespace trainctl {
namespace {

namespace model = Aws::S3::Model;
using Aws::Http::HttpResponseCode;

constexpr std::int64_t least_part_size = 16 << 20;
constexpr std::int64_t most_parts = 10'000;
constexpr std::size_t concurrent_parts = 8;
/// Metadata that tells which upload in parts an object came from.
constexpr const char* mark_key = "trainctl-upload";

Aws::S3::S3Client make_client(const S3Connection& connection) {
  static const bool is_started = [] {
    // Credentials come from the variables that the recipe names. No metadata service is ever asked.
    ::setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    Aws::InitAPI({});
    return true;
  }();
  (void)is_started;

  Aws::S3::S3ClientConfiguration settings(Aws::Client::ClientConfigurationInitValues{.shouldDisableIMDS = true});
  settings.region = connection.region;
  // The SDK would find AWS_ENDPOINT_URL by itself, but put the bucket in the host's name, which few servers have.
  settings.endpointOverride = connection.endpoint.empty()
                                  ? Aws::Config::EndpointResolver::EndpointSource("s3", settings.profileName)
                                  : connection.endpoint;
  settings.useVirtualAddressing = settings.endpointOverride.empty();
  settings.connectTimeoutMs = 10'000;
  settings.requestTimeoutMs = 30'000;  // Without any traffic.
  settings.allowSystemProxy = true;
  settings.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(0);
  // Many S3-compatible servers refuse the newer checksum trailers. Content-MD5 guards uploads instead.
  settings.checksumConfig.requestChecksumCalculation = Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED;
  settings.checksumConfig.responseChecksumValidation = Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED;
  if (const auto file = certificate_authorities()) settings.caFile = *file;
  return {Aws::Auth::AWSCredentials(connection.key, connection.secret, connection.session_token), nullptr, settings};
}

template <class Request>
Request& with_body(Request& request, const std::string& bytes) {
  request.SetBody(std::make_shared<std::stringstream>(bytes));
  request.SetContentType("application/octet-stream");
  return request.WithContentLength(std::ssize(bytes))
      .WithContentMD5(Aws::Utils::HashingUtils::Base64Encode(Aws::Utils::HashingUtils::CalculateMD5(bytes)));
}

std::string body_of(const model::GetObjectResult& object) {
  return (std::ostringstream() << object.GetBody().rdbuf()).str();
}

/// Requests that the SDK is sending on its own threads, oldest first. None outlives this.
template <class Request, class Outcome>
class PartsUnderWay {
 public:
  struct Part {
    Request request;
    std::future<Outcome> answer;
  };

  PartsUnderWay() = default;
  PartsUnderWay(PartsUnderWay&&) = delete;
  ~PartsUnderWay() {
    for (const Part& part : parts_) part.answer.wait();
  }

  bool has_room() const { return parts_.size() < concurrent_parts; }
  bool is_empty() const { return parts_.empty(); }
  void add(const Request& request, std::future<Outcome> answer) { parts_.push_back({request, std::move(answer)}); }
  Part take_oldest() {
    Part part = std::move(parts_.front());
    parts_.pop_front();
    return part;
  }

 private:
  std::deque<Part> parts_;
};

class S3Store final : public ObjectStore {
 public:
  explicit S3Store(const S3Connection& connection)
      : bucket_(connection.bucket),
        region_(connection.region),
        retries_(connection.retries),
        on_signal_(connection.on_signal),
        client_(make_client(connection)) {}

  std::string address_of(const std::string& name) const override { return cat("s3://", bucket_, '/', name); }
  bool exists(const std::string& name) override { return head(name).has_value(); }

  void put_text(const std::string& name, const std::string& text) override {
    auto request = about<model::PutObjectRequest>(name);
    send(name, [&] { return client_.PutObject(with_body(request, text)); });
  }

  std::optional<std::string> get_text(const std::string& name) override {
    const auto object = head(name);
    if (!object) return std::nullopt;
    // Not tied to the version just seen: a link may move at any moment.
    if (object->GetContentLength() == 0) return "";
    return body_of(send(name, [&] { return client_.GetObject(range_of(name, 0, longest_text)); }));
  }

  void upload(const fs::path& file, const std::string& name) override {
    File source = File::to_read(file, ExitCode::environment);
    const auto part_size = static_cast<std::size_t>(std::max(least_part_size, (source.size() / most_parts) + 1));
    if (std::cmp_less_equal(source.size(), part_size)) {
      put_text(name, source.take(part_size));
      return;
    }
    const std::string mark = cat(unix_microseconds(), '-', std::random_device{}());
    const auto opening = about<model::CreateMultipartUploadRequest>(name).WithMetadata({{mark_key, mark}});
    const std::string id = send(name, [&] { return client_.CreateMultipartUpload(opening); }).GetUploadId();
    try {
      const model::CompletedMultipartUpload parts = upload_parts(source, part_size, name, id);
      complete(about<model::CompleteMultipartUploadRequest>(name).WithUploadId(id).WithMultipartUpload(parts), mark);
    } catch (const Error&) {
      abort_upload(name, id);
      throw;
    }
    abort_stale_uploads(name);
  }

  bool download(const std::string& name, const fs::path& file, const DownloadOptions& options) override {
    const auto object = head(name);
    if (!object) return false;
    AtomicFile target(file);
    DownloadBar bar(fs::path(name).filename(), options);
    const std::int64_t size = object->GetContentLength();
    PartsUnderWay<model::GetObjectRequest, model::GetObjectOutcome> parts;
    for (std::int64_t asked = 0, done = 0; done < size;) {
      for (; asked < size && parts.has_room(); asked += std::min(options.chunk_size, size - asked)) {
        auto request = range_of(name, asked, std::min(options.chunk_size, size - asked));
        if (!object->GetETag().empty()) request.SetIfMatch(object->GetETag());
        parts.add(request, client_.GetObjectCallable(request));
      }
      auto part = parts.take_oldest();
      const std::string chunk = body_of(
          send(name, [&] { return part.answer.valid() ? part.answer.get() : client_.GetObject(part.request); }));
      if (std::ssize(chunk) != std::min(options.chunk_size, size - done)) {
        throw Error(ExitCode::environment, address_of(name),
                    ": the server did not send the range that was asked for; try again");
      }
      target.write(chunk);
      done += std::ssize(chunk);
      bar.update(done, size);
    }
    target.commit();
    return true;
  }

 private:
  template <class Request>
  Request about(const std::string& name) const {
    return Request().WithBucket(bucket_).WithKey(name);
  }

  /// Sends a request, and again if it fails in a way that may pass. Returns its result.
  template <class Call>
  auto send(const std::string& name, const Call& call) const
      -> std::decay_t<decltype(call().GetResultWithOwnership())> {
    decltype(call()) outcome;
    keep_trying([&] {
      outcome = call();
      if (!outcome.IsSuccess()) fail(name, outcome.GetError());
    });
    return outcome.GetResultWithOwnership();
  }

  void keep_trying(const std::function<void()>& action) const { with_retries(retries_, action, on_signal_); }

  /// The SDK's TransferManager does not notice a failed read of the file, and cannot repeat the last request.
  model::CompletedMultipartUpload upload_parts(File& source, std::size_t part_size, const std::string& name,
                                               const std::string& id) const {
    model::CompletedMultipartUpload completed;
    PartsUnderWay<model::UploadPartRequest, model::UploadPartOutcome> parts;
    for (int number = 1;;) {
      for (std::string bytes; parts.has_room() && !(bytes = source.take(part_size)).empty(); ++number) {
        auto request = about<model::UploadPartRequest>(name).WithUploadId(id).WithPartNumber(number);
        with_body(request, bytes);
        parts.add(request, client_.UploadPartCallable(request));
      }
      if (parts.is_empty()) return completed;
      auto part = parts.take_oldest();
      const auto result = send(name, [&] {
        if (part.answer.valid()) return part.answer.get();
        part.request.GetBody()->clear();
        part.request.GetBody()->seekg(0);
        return client_.UploadPart(part.request);
      });
      completed.AddParts(
          model::CompletedPart().WithPartNumber(part.request.GetPartNumber()).WithETag(result.GetETag()));
    }
  }

  /// A store keeps and bills the parts of an upload until it is aborted.
  void abort_upload(const std::string& name, const std::string& id) const {
    const auto outcome = client_.AbortMultipartUpload(about<model::AbortMultipartUploadRequest>(name).WithUploadId(id));
    if (outcome.IsSuccess() || outcome.GetError().GetResponseCode() == HttpResponseCode::NOT_FOUND) return;
    log::warning(address_of(name),
                 ": the parts of the failed upload could not be removed; the next upload of it tries again");
  }

  /// Aborts the uploads of this object that a killed or cut-off run has left. It needs a right that not all keys have.
  void abort_stale_uploads(const std::string& name) const {
    const auto listing =
        client_.ListMultipartUploads(model::ListMultipartUploadsRequest().WithBucket(bucket_).WithPrefix(name));
    if (!listing.IsSuccess()) return;
    for (const model::MultipartUpload& upload : listing.GetResult().GetUploads()) {
      if (upload.GetKey() == name) abort_upload(name, upload.GetUploadId());
    }
  }

  /// After a lost answer, MinIO tells the repeated request that there is no such upload. The mark shows the truth.
  void complete(const model::CompleteMultipartUploadRequest& request, const std::string& mark) const {
    try {
      send(request.GetKey(), [&] { return client_.CompleteMultipartUpload(request); });
    } catch (const TransientFailure&) {
      throw;
    } catch (const Error&) {
      auto metadata = head(request.GetKey()).value_or(model::HeadObjectResult()).GetMetadata();
      if (metadata[mark_key] != mark) throw;
    }
  }

  std::optional<model::HeadObjectResult> head(const std::string& name) const {
    std::optional<model::HeadObjectResult> result;
    keep_trying([&] {
      auto outcome = client_.HeadObject(about<model::HeadObjectRequest>(name));
      if (outcome.IsSuccess()) {
        result = outcome.GetResultWithOwnership();
      } else if (outcome.GetError().GetResponseCode() != HttpResponseCode::NOT_FOUND) {
        fail(name, outcome.GetError());
      }
    });
    return result;
  }

  model::GetObjectRequest range_of(const std::string& name, std::int64_t offset, std::int64_t length) const {
    return about<model::GetObjectRequest>(name).WithRange(cat("bytes=", offset, '-', offset + length - 1));
  }

  /// The server's own message is left out: some servers quote the access key in it.
  [[noreturn]] void fail(const std::string& name, const Aws::S3::S3Error& error) const {
    const auto status = static_cast<int>(error.GetResponseCode());
    const std::string place = address_of(name) + ": ";
    if (error.GetErrorType() == Aws::S3::S3Errors::NETWORK_CONNECTION) {
      if (error.GetMessage().starts_with("curlCode: 60")) {
        throw Error(ExitCode::environment, place,
                    "the server's certificate is not trusted; for a private authority, set SSL_CERT_FILE");
      }
      throw TransientFailure(place, "the store cannot be reached (", error.GetMessage(), ")");
    }
    const std::string answer =
        cat("the store answered ", status, error.GetExceptionName().empty() ? "" : " ", error.GetExceptionName());
    if (error.ShouldRetry() || is_transient_status(status) || status == 409 || status == 425) {
      throw TransientFailure(place, answer);
    }
    auto headers = error.GetResponseHeaders();
    if (const std::string& region = headers["x-amz-bucket-region"]; !region.empty() && region != region_) {
      throw Error(ExitCode::environment, place, answer, ", and the bucket is in ", in_quotes(region), ", not ", region_,
                  "; set AWS_REGION, or the store's region");
    }
    // Amazon denies a request for an absent object, unless the caller may list the bucket.
    const bool is_denied = status == 401 || status == 403;
    throw Error(ExitCode::environment, place, answer,
                is_denied ? "; check the credentials in the variables that key_environ and secret_environ name, and "
                            "that they may read, write and list the bucket"
                          : "; check container, region and host");
  }

  std::string bucket_;
  std::string region_;
  std::int64_t retries_;
  OnSignal on_signal_;
  Aws::S3::S3Client client_;
};

}  // namespace

std::unique_ptr<ObjectStore> open_s3_store(const S3Connection& connection) {
  return std::make_unique<S3Store>(connection);
}

}  // namespace trainctl

#pragma once

#include <functional>

#include "core/batch.h"
#include "io/tensors/safetensors.h"

namespace trainctl {

// Parameters are declared, then placed, then filled. A declared tensor has a shape but no memory. It only notes where
// its values will come from, so that each rank can later draw or read just the part that it holds.

/// The values of a tensor, in C order.
struct TensorSource {
  at::ScalarType type = at::kFloat;
  /// `count` elements from `first` on, as a vector of `type` on the host. It must not be written to.
  std::function<Tensor(std::int64_t first, std::int64_t count)> read;

  explicit operator bool() const { return static_cast<bool>(read); }
  TensorSource converted(at::ScalarType other) const;
  /// Without its first elements.
  TensorSource from(std::int64_t first) const;
  /// Writes its first elements into all of `tensor`, a few megabytes at a time.
  void copy_to(const Tensor& tensor) const;
};

TensorSource zeros_source();
/// A declared tensor's own source, and otherwise its memory.
TensorSource source_of(const Tensor& tensor);
/// Its type must be one of `dtypes`.
TensorSource source_of(const StoredTensor& stored);
/// Its bytes are made as they are written.
StoredTensor stored_tensor(const TensorSource& source, at::IntArrayRef shape);
/// It refers to the tensor's memory.
StoredTensor stored_tensor(const Tensor& tensor);

/// While one lives, this thread's new matrices are only declared, as under PyTorch's `torch.device("meta")`.
class DeclaringScope {
 public:
  DeclaringScope();
  DeclaringScope(DeclaringScope&&) = delete;
  ~DeclaringScope();

  /// Vectors are small, so they always have memory.
  static bool declares(at::IntArrayRef shape);
};

/// Float32 on the host.
Tensor declare_tensor(at::IntArrayRef shape, TensorSource source = {});
bool is_declared(const Tensor& tensor);
/// For what an optimizer or an algorithm keeps of a parameter. A `DeclaringScope` applies to it too.
Tensor zeros_for(const Tensor& parameter, at::IntArrayRef shape);

/// A declared tensor notes the source, and any other takes its values now.
void assign(const Tensor& tensor, TensorSource source);
/// Gives a declared tensor its memory and all its values. It returns them, without autograd.
Tensor materialized(const Tensor& tensor);

/// While it lives, declared tensors read as zeros, which take no memory. So a model can be tried before it is filled.
class ZeroWeights {
 public:
  explicit ZeroWeights(const std::vector<Tensor>& tensors);
  ZeroWeights(ZeroWeights&&) = delete;
  ~ZeroWeights();

 private:
  std::vector<Tensor> declared_;
  void* zeros_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace trainctl

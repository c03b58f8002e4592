#include "core/tensor_source.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <cstring>

#include "core/dtype.h"

namespace trainctl {

namespace {

constexpr std::int64_t elements_a_piece = 1 << 20;

thread_local int declaring_scopes = 0;

/// A declared tensor's storage has no data, and its source as the context of that data.
void delete_source(void* source) { delete static_cast<TensorSource*>(source); }

TensorSource* noted_source(const Tensor& tensor) {
  return tensor.storage().data_ptr().cast_context<TensorSource>(delete_source);
}

void point_at(const Tensor& declared, void* data) {
  void* source = declared.storage().mutable_data_ptr().release_context();
  declared.storage().set_data_ptr_noswap({data, source, delete_source, at::kCPU});
}

}  // namespace

TensorSource TensorSource::converted(at::ScalarType other) const {
  if (other == type) return *this;
  return {other, [own = read, other](std::int64_t first, std::int64_t count) { return own(first, count).to(other); }};
}

TensorSource TensorSource::from(std::int64_t first) const {
  return {type, [own = read, first](std::int64_t at, std::int64_t count) { return own(first + at, count); }};
}

void TensorSource::copy_to(const Tensor& tensor) const {
  const Tensor target = tensor.tensor_data();
  if (!target.is_contiguous()) {
    target.copy_(read(0, target.numel()).view(target.sizes()));
    return;
  }
  for (std::int64_t first = 0; first < target.numel(); first += elements_a_piece) {
    const std::int64_t count = std::min(elements_a_piece, target.numel() - first);
    target.view(-1).narrow(0, first, count).copy_(read(first, count));
  }
}

TensorSource zeros_source() {
  return {at::kFloat, [](std::int64_t /*first*/, std::int64_t count) { return at::zeros({count}, at::kFloat); }};
}

TensorSource source_of(const Tensor& tensor) {
  if (const TensorSource* noted = noted_source(tensor)) {
    if (!*noted) throw std::logic_error("a declared tensor was given no values");
    return *noted;
  }
  return {tensor.scalar_type(), [flat = tensor.tensor_data().reshape(-1)](std::int64_t first, std::int64_t count) {
            return flat.narrow(0, first, count).cpu();
          }};
}

TensorSource source_of(const StoredTensor& stored) {
  const at::ScalarType type = scalar_type_named(stored.dtype).value();
  // The bytes are copied, because a file's tensors need not be aligned.
  return {type, [type, bytes = stored.bytes](std::int64_t first, std::int64_t count) {
            Tensor values = at::empty({count}, type);
            bytes.read(static_cast<std::size_t>(first * values.element_size()),
                       {static_cast<char*>(values.data_ptr()), values.nbytes()});
            return values;
          }};
}

StoredTensor stored_tensor(const TensorSource& source, at::IntArrayRef shape) {
  StoredTensor stored{std::string(dtype_name(source.type)), shape.vec()};
  const std::size_t width = c10::elementSize(source.type);
  const auto read = [source, width](std::size_t offset, std::span<char> out) {
    const Tensor values =
        source.read(static_cast<std::int64_t>(offset / width), static_cast<std::int64_t>(out.size() / width));
    std::memcpy(out.data(), values.const_data_ptr(), out.size());
  };
  stored.bytes = {static_cast<std::size_t>(stored.numel()) * width, read};
  return stored;
}

StoredTensor stored_tensor(const Tensor& tensor) {
  if (is_declared(tensor) || !tensor.is_cpu()) return stored_tensor(source_of(tensor), tensor.sizes());
  const auto dense = std::make_shared<const Tensor>(tensor.tensor_data().contiguous());
  const std::string_view bytes(static_cast<const char*>(dense->const_data_ptr()), dense->nbytes());
  return {std::string(dtype_name(tensor.scalar_type())), tensor.sizes().vec(), {bytes, dense}};
}

DeclaringScope::DeclaringScope() { ++declaring_scopes; }
DeclaringScope::~DeclaringScope() { --declaring_scopes; }

bool DeclaringScope::declares(at::IntArrayRef shape) { return declaring_scopes > 0 && shape.size() > 1; }

Tensor declare_tensor(at::IntArrayRef shape, TensorSource source) {
  const auto bytes = static_cast<std::size_t>(c10::multiply_integers(shape)) * sizeof(float);
  c10::DataPtr nothing(nullptr, new TensorSource(std::move(source)), delete_source, at::kCPU);
  c10::Storage storage(c10::Storage::use_byte_size_t(), bytes, std::move(nothing), c10::GetCPUAllocator(), true);
  Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), caffe2::TypeMeta::Make<float>());
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(shape);
  return tensor;
}

bool is_declared(const Tensor& tensor) { return noted_source(tensor) != nullptr; }

Tensor zeros_for(const Tensor& parameter, at::IntArrayRef shape) {
  const bool declares = DeclaringScope::declares(shape) && parameter.scalar_type() == at::kFloat;
  return declares ? declare_tensor(shape, zeros_source()) : at::zeros(shape, parameter.options());
}

void assign(const Tensor& tensor, TensorSource source) {
  if (TensorSource* noted = noted_source(tensor)) {
    *noted = std::move(source);
  } else {
    source.copy_to(tensor);
  }
}

Tensor materialized(const Tensor& tensor) {
  if (is_declared(tensor)) {
    const TensorSource source = source_of(tensor);
    tensor.storage().set_data_ptr_noswap(c10::GetCPUAllocator()->allocate(tensor.storage().nbytes()));
    source.copy_to(tensor);
  }
  return tensor.tensor_data();
}

ZeroWeights::ZeroWeights(const std::vector<Tensor>& tensors) {
  std::ranges::copy_if(tensors, std::back_inserter(declared_), is_declared);
  for (const Tensor& tensor : declared_) size_ = std::max(size_, tensor.nbytes());
  if (size_ == 0) return;
  zeros_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (zeros_ == MAP_FAILED) throw std::bad_alloc();
  for (const Tensor& tensor : declared_) point_at(tensor, zeros_);
}

ZeroWeights::~ZeroWeights() {
  for (const Tensor& tensor : declared_) point_at(tensor, nullptr);
  if (size_ > 0) ::munmap(zeros_, size_);
}

}  // namespace trainctl

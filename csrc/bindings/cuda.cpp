// The CUDA runtime and algorithms, as gemm_ext._native.cuda.
#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "gemm_ext/gemm.hpp"
#include "runtime/device.hpp"
#include "runtime/staging.hpp"

namespace gemm_ext {
namespace {

namespace py = pybind11;
using WithoutGil = py::call_guard<py::gil_scoped_release>;
using Strides = std::pair<int64_t, int64_t>;

void* pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }

// A stream of one device.
struct Stream {
  int device;
  cudaStream_t handle;
};

// A product that lacks only its addresses.
struct Prepared {
  Algorithm algorithm;
  Product product;

  Product at(uintptr_t a, uintptr_t b, uintptr_t c) const {
    Product placed = product;
    placed.a.data = pointer(a), placed.b.data = pointer(b), placed.c.data = pointer(c);
    return placed;
  }
};

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const tinycuda::Error& error) {
    if (error.code() == cudaErrorMemoryAllocation)
      return py::set_error(PyExc_MemoryError, "the GPU is out of memory");
    py::set_error(py::module_::import("gemm_ext.errors").attr("DeviceError"), error.what());
  }
}

void bind_devices(py::module_& module) {
  module.attr("runtime_version") = CUDART_VERSION;
  module.def("driver_version", [] {
    int version;
    CUDA_CHECK(cudaDriverGetVersion(&version));
    return version;
  });
  module.def("device_count", [] {
    int count;
    CUDA_CHECK(cudaGetDeviceCount(&count));
    return std::min(count, kMaxDevices);
  });
  module.def("device_info", [](int ordinal) {
    const DeviceInfo& x = device_info(ordinal);
    return py::make_tuple(x.name, x.capability, x.multiprocessors, x.memory, x.clock, x.bandwidth);
  });
}

void bind_descriptions(py::module_& module) {
  py::class_<HostArray>(module, "HostArray")
      .def(py::init([](uintptr_t data, std::vector<HostArray::Axis> axes, int entry_size, int swapped_size) {
        return HostArray(pointer(data), std::move(axes), entry_size, swapped_size);
      }));
  py::class_<Scalar>(module, "Scalar").def(py::init([](double re, double im, int64_t integer) {
    Scalar x(re, im);
    x.integer = integer;
    return x;
  }));
  py::class_<Prepared>(module, "Prepared")
      .def(py::init([](int algorithm, int type, std::array<int64_t, 3> sizes, std::array<Strides, 4> strides,
                       const std::vector<std::array<int64_t, 5>>& batch, int k_parts, bool wide_result,
                       bool symmetric, int most_capability) {
        const auto [a, b, c, addend] = strides;
        Product product;
        product.type = Type(type), product.m = sizes[0], product.k = sizes[1], product.n = sizes[2];
        product.a = {nullptr, a.first, a.second}, product.b = {nullptr, b.first, b.second};
        product.c = {nullptr, c.first, c.second}, product.addend = {nullptr, addend.first, addend.second};
        for (const auto& x : batch) product.batch.push_back({x[0], x[1], x[2], x[3], x[4]});
        product.k_parts = k_parts, product.wide_result = wide_result, product.symmetric = symmetric;
        product.most_capability = most_capability;
        return Prepared{Algorithm(algorithm), product};
      }));
}

// Every method makes its stream's device current, and lets other Python threads run.
template <class Result, class... Arguments>
void def_method(py::class_<Stream>& streams, const char* name, Result (*body)(cudaStream_t, Arguments...)) {
  const auto method = [body](const Stream& stream, Arguments... arguments) {
    CUDA_CHECK(is_forked_child() ? cudaErrorInitializationError : cudaSuccess);
    const ScopedDevice scope(stream.device);
    return body(stream.handle, arguments...);
  };
  streams.def(name, method, WithoutGil());
}

std::pair<Allocation, uintptr_t> with_address(Allocation memory) {
  const auto address = reinterpret_cast<uintptr_t>(memory.data());
  return {std::move(memory), address};
}

void bind_streams(py::module_& module) {
  py::class_<Allocation>(module, "Allocation");
  py::class_<tinycuda::Event>(module, "Event").def("wait", &tinycuda::Event::wait, WithoutGil());
  py::class_<Stream> streams(module, "Stream");
  streams.def(py::init([](int device, uintptr_t handle) { return Stream{device, cudaStream_t(handle)}; }));

  def_method(
      streams, "allocate",
      +[](cudaStream_t stream, size_t bytes) { return with_address(Allocation(bytes, stream)); });
  def_method(
      streams, "upload", +[](cudaStream_t stream, const HostArray& source, int threads) {
        return with_address(upload(source, stream, threads));
      });
  def_method(
      streams, "download",
      +[](cudaStream_t, uintptr_t source, const tinycuda::Event& ready, const HostArray& target,
          int threads) { download(pointer(source), ready, target, threads); });
  def_method(
      streams, "multiply",
      +[](cudaStream_t stream, const Prepared& prepared, uintptr_t a, uintptr_t b, uintptr_t c) {
        multiply(prepared.algorithm, prepared.at(a, b, c), stream);
      });
  def_method(
      streams, "multiply_scaled",
      +[](cudaStream_t stream, const Prepared& prepared, uintptr_t a, uintptr_t b, uintptr_t c,
          const Scalar& alpha, const Scalar& beta, uintptr_t addend) {
        Product product = prepared.at(a, b, c);
        product.alpha = alpha, product.beta = beta, product.addend.data = pointer(addend);
        multiply(prepared.algorithm, product, stream);
      });
  def_method(
      streams, "copy",
      +[](cudaStream_t stream, uintptr_t source, int source_type, uintptr_t target, int target_type,
          const std::vector<std::array<int64_t, 3>>& axes, bool conjugate) {
        Copy request{pointer(source), Type(source_type), pointer(target), Type(target_type), {}, conjugate};
        for (const auto& axis : axes) request.axes.push_back({axis[0], axis[1], axis[2]});
        copy(request, stream);
      });
  def_method(
      streams, "record", +[](cudaStream_t stream) {
        tinycuda::Event event;
        event.record(stream);
        return event;
      });
  def_method(streams, "wait_for_device", +[](cudaStream_t) { CUDA_CHECK(cudaDeviceSynchronize()); });
  def_method(streams, "release_memory", +[](cudaStream_t) { release_staging(), release_memory(); });
  def_method(
      streams, "pool_usage", +[](cudaStream_t) {
        const PoolUsage usage = pool_usage();
        return std::tuple(usage.reserved, usage.used, usage.peak_used);
      });
}

}  // namespace

void bind_cuda(py::module_ module) {
  py::register_local_exception_translator(&translate);
  bind_devices(module);
  bind_descriptions(module);
  bind_streams(module);
}

}  // namespace gemm_ext

// DLPack capsules to and from plain tuples. The structs follow the binary layout of DLPack 1.0.
#include <pybind11/stl.h>

#include <cstdint>
#include <tuple>
#include <vector>

#include "bindings/bindings.hpp"

namespace gemm_ext {
namespace {

namespace py = pybind11;

struct Tensor {
  void* data;
  int32_t device_type, device_id;
  int32_t ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
};

struct Unversioned {
  static constexpr const char* kName = "dltensor";
  Tensor tensor;
  void* context;
  void (*deleter)(Unversioned*);
};

struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";
  uint32_t major = 1, minor = 0;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags = 0;
  Tensor tensor;
};

// Address, shape, strides in entries, and the type's code and bits.
using Description = std::tuple<uintptr_t, std::vector<int64_t>, std::vector<int64_t>, std::pair<int, int>>;

template <class Managed>
py::capsule make_capsule(py::object owner, Description description, std::pair<int, int> device) {
  struct Export {
    Managed managed;
    Description description;
    py::object owner;
  };
  auto* kept = new Export{{}, std::move(description), std::move(owner)};
  auto& [address, shape, strides, type] = kept->description;
  kept->managed.tensor = {reinterpret_cast<void*>(address),
                          device.first,
                          device.second,
                          int32_t(shape.size()),
                          uint8_t(type.first),
                          uint8_t(type.second),
                          1,
                          shape.data(),
                          strides.data(),
                          0};
  kept->managed.context = kept;
  kept->managed.deleter = [](Managed* self) {
    // The consumer may call from any thread, and even after Python has shut down.
    if (!Py_IsInitialized()) return;
    py::gil_scoped_acquire lock;
    delete static_cast<Export*>(self->context);
  };
  return py::capsule(&kept->managed, Managed::kName, [](PyObject* capsule) {
    // A consumer renames the capsule, and calls the deleter itself.
    if (!PyCapsule_IsValid(capsule, Managed::kName)) return;
    py::error_scope pending_exception;
    auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName));
    managed->deleter(managed);
  });
}

py::tuple to_tuple(const int64_t* values, int count) {
  py::tuple result(count);
  for (int i = 0; i < count; ++i) result[i] = values[i];
  return result;
}

// The capsule is left unconsumed, so it still owns the memory.
py::tuple read_capsule(py::handle capsule) {
  auto* managed = static_cast<Unversioned*>(PyCapsule_GetPointer(capsule.ptr(), Unversioned::kName));
  if (!managed) throw py::error_already_set();
  const Tensor& x = managed->tensor;
  return py::make_tuple(reinterpret_cast<uintptr_t>(x.data) + x.byte_offset, to_tuple(x.shape, x.ndim),
                        x.strides ? py::object(to_tuple(x.strides, x.ndim)) : py::none(),
                        py::make_tuple(x.code, x.bits * x.lanes));
}

}  // namespace

void bind_dlpack(py::module_ module) {
  module.def("from_dlpack", &read_capsule);
  module.def("to_dlpack",
             [](py::object owner, Description tensor, std::pair<int, int> device, bool versioned) {
               auto make = versioned ? make_capsule<Versioned> : make_capsule<Unversioned>;
               return make(std::move(owner), std::move(tensor), device);
             });
}

}  // namespace gemm_ext

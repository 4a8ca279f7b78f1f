// The Python module gemm_ext._native. It has a submodule `cuda` if it was built with CUDA.
#include <pybind11/numpy.h>

#include "bindings/bindings.hpp"

PYBIND11_MODULE(_native, module) {
  // NumPy's own ways to read it take longer than a small product.
  module.def("address_of", [](const pybind11::array& x) { return reinterpret_cast<uintptr_t>(x.data()); });
  gemm_ext::bind_dlpack(module);
#ifdef GEMM_EXT_WITHOUT_CUDA
  module.attr("without_cuda") = GEMM_EXT_WITHOUT_CUDA;
#else
  module.attr("without_cuda") = pybind11::none();
  gemm_ext::bind_cuda(module.def_submodule("cuda"));
#endif
}

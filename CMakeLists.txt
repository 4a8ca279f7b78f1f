cmake_minimum_required(VERSION 3.24)
project(gemm_ext VERSION 0.1.0 LANGUAGES CXX)

option(GEMM_EXT_PYTHON "Build the Python module" ${SKBUILD})
set(CMAKE_CXX_STANDARD 17)

if(GEMM_EXT_PYTHON)
  set(PYBIND11_FINDPYTHON ON)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_native NO_EXTRAS csrc/bindings/module.cpp csrc/bindings/dlpack.cpp)
  target_include_directories(_native PRIVATE csrc)
  target_compile_definitions(_native PRIVATE GEMM_EXT_WITHOUT_CUDA="it was built without CUDA")
  install(TARGETS _native DESTINATION gemm_ext COMPONENT python)
endif()

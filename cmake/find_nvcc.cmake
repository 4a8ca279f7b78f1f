# Sets CMAKE_CUDA_COMPILER to the first nvcc that builds a probe: the one asked for, the system's, then that of
# NVIDIA's wheels. If there is none, GEMM_EXT_WITHOUT_CUDA says why, for `gemm-ext info` to pass on.

set(GEMM_EXT_WITHOUT_CUDA "")
if(APPLE)
  set(GEMM_EXT_WITHOUT_CUDA "macOS has no CUDA")
  return()
elseif(NOT GEMM_EXT_CUDA)
  set(GEMM_EXT_WITHOUT_CUDA "gemm_ext was built with GEMM_EXT_CUDA=OFF, so install it again without that")
  return()
endif()

find_program(system_nvcc nvcc PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin NO_CACHE)
if(Python_EXECUTABLE)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.metadata as m; print(m.distribution('nvidia-cuda-nvcc').locate_file('nvidia/cu13/bin/nvcc'))"
    OUTPUT_VARIABLE wheel_nvcc OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

foreach(nvcc IN ITEMS "${CMAKE_CUDA_COMPILER}" "$ENV{CUDACXX}" "${system_nvcc}" "${wheel_nvcc}")
  if(NOT nvcc)
    continue()
  endif()
  set(link_flags "")
  if(nvcc STREQUAL wheel_nvcc)
    # The wheels keep their libraries in lib, and nvcc looks in lib64.
    get_filename_component(wheel_root "${nvcc}/../.." ABSOLUTE)
    set(link_flags "-L${wheel_root}/lib")
  endif()
  execute_process(
    COMMAND "${nvcc}" -std=c++17 -gencode=arch=compute_90a,code=sm_90a ${link_flags}
            "${CMAKE_CURRENT_LIST_DIR}/probe.cu" -o "${PROJECT_BINARY_DIR}/probe"
    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE complaint)
  if(NOT failed)
    set(CMAKE_CUDA_COMPILER "${nvcc}")
    string(APPEND CMAKE_CUDA_FLAGS " ${link_flags}")
    if(nvcc STREQUAL wheel_nvcc)
      # FindCUDAToolkit locates all libraries from this one, whose plain name the wheels lack.
      set(CUDA_CUDART "${wheel_root}/lib/libcudart.so.13")
    endif()
    # Hopper's own instructions; Ampere and Ada, with PTX for newer cards; PTX for Turing.
    set(CMAKE_CUDA_ARCHITECTURES "90a-real;80;75-virtual" CACHE STRING "The cards to build for")
    return()
  endif()
  message(STATUS "gemm_ext: ${nvcc} does not build the probe: ${failed} ${complaint}")
endforeach()

set(GEMM_EXT_WITHOUT_CUDA
    "no working nvcc was found when gemm_ext was built, so install CUDA 12.5 or later and then gemm_ext again")
message(WARNING "${GEMM_EXT_WITHOUT_CUDA}")

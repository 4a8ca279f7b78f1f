include(GNUInstallDirs)

if(NOT GEMM_EXT_WITHOUT_CUDA)
  file(GLOB sources CONFIGURE_DEPENDS algorithms/*.cu runtime/*.cpp)
  add_library(gemm_ext STATIC ${sources})
  add_library(gemm_ext::gemm_ext ALIAS gemm_ext)
  target_include_directories(gemm_ext
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE .)
  target_compile_features(gemm_ext PUBLIC cxx_std_17 PRIVATE cuda_std_17)
  # 177 reports the constants of kernels that are empty for an older card.
  target_compile_options(gemm_ext PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -Xfatbin=-compress-all -Wno-deprecated-gpu-targets -diag-suppress=177>
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra>)
  # Linked statically, so that only the driver is needed at run time.
  target_link_libraries(gemm_ext PUBLIC CUDA::cudart_static)
  set_target_properties(gemm_ext PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)

  set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gemm_ext)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
  install(TARGETS gemm_ext EXPORT gemm_ext-targets)
  install(DIRECTORY include/ TYPE INCLUDE)
  install(EXPORT gemm_ext-targets NAMESPACE gemm_ext:: DESTINATION ${package_dir})
  install(FILES ${PROJECT_SOURCE_DIR}/cmake/gemm_ext-config.cmake DESTINATION ${package_dir})
endif()

if(GEMM_EXT_PYTHON)
  pybind11_add_module(_native NO_EXTRAS bindings/module.cpp bindings/dlpack.cpp)
  target_include_directories(_native PRIVATE .)
  if(GEMM_EXT_WITHOUT_CUDA)
    target_compile_definitions(_native PRIVATE "GEMM_EXT_WITHOUT_CUDA=\"${GEMM_EXT_WITHOUT_CUDA}\"")
  else()
    target_sources(_native PRIVATE bindings/cuda.cpp)
    target_link_libraries(_native PRIVATE gemm_ext)
  endif()
  install(TARGETS _native DESTINATION gemm_ext COMPONENT python)
endif()

find_package(GTest REQUIRED)
find_package(Threads REQUIRED)

add_executable(smoke split_test.cpp exact_test.cpp host_test.cpp)
target_include_directories(smoke PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
target_link_libraries(smoke PRIVATE GTest::gtest_main Threads::Threads)
add_test(NAME smoke COMMAND smoke)

if(TARGET gemm_ext)
  target_sources(smoke PRIVATE tinycuda_test.cu kernels_test.cpp)
  target_compile_features(smoke PRIVATE cuda_std_17)
  target_link_libraries(smoke PRIVATE gemm_ext)
  add_subdirectory(${PROJECT_SOURCE_DIR}/examples/cpp example)
endif()

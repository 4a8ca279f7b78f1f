cmake_minimum_required(VERSION 3.25)
project(gemm_ext_example LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(gemm_ext REQUIRED)
endif()
add_executable(multiply multiply.cpp)
target_link_libraries(multiply PRIVATE gemm_ext::gemm_ext)

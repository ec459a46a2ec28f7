cmake_minimum_required(VERSION 3.25)
project(lathe VERSION 0.1.0 LANGUAGES CXX)

option(LATHE_TESTS "Build the tests and the kernel benchmarks" OFF)
option(LATHE_CUDA "Build the module for NVIDIA cards, if nvcc is installed" ON)
option(LATHE_MPI "Build the module for several machines, if Open MPI is installed" ON)
# Homebrew has neither of the two scripts.
string(COMPARE NOTEQUAL ${CMAKE_SYSTEM_NAME} Darwin has_scripts)
option(LATHE_MARKDOWN "Build markdown-it and highlight.js into the chat page" ${has_scripts})
set(LATHE_JAVASCRIPT_DIR /usr/share/javascript CACHE PATH "Has markdown-it/ and highlight.js/")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The program and liblathe.so are linked from the same objects. Hidden symbols are called directly.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# A contracted multiply-add rounds once, and the compiler contracts a loop's body and its tail
# differently. A row's result would then depend on its place in the batch.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow)

include(cmake/Dependencies.cmake)
include(cmake/EmbedFolder.cmake)
add_subdirectory(src)
include(cmake/Install.cmake)
include(cmake/DebianPackage.cmake)

if(LATHE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

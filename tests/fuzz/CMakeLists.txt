# The layer that each target needs. `fuzz_tests` replays their corpora in every build.
set(targets json gguf safetensors tokenizer jinja schema gbnf tool_calls request saved_cache)
set(layers base text text text text text text text server engine)

add_library(fuzz_support INTERFACE)
target_include_directories(fuzz_support INTERFACE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(fuzz_support INTERFACE LATHE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(fuzz_support INTERFACE -O0)
target_link_libraries(fuzz_support INTERFACE GTest::gmock)

list(TRANSFORM targets REPLACE "(.+)" "targets/\\1.cpp" OUTPUT_VARIABLE sources)
add_executable(fuzz_tests replay_test.cpp ${sources})
target_link_libraries(fuzz_tests PRIVATE fuzz_support lathe_server GTest::gmock_main)
gtest_discover_tests(fuzz_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

if(NOT LATHE_FUZZ)
  return()
endif()

foreach(target layer IN ZIP_LISTS targets layers)
  add_executable(fuzz_${target} entry.cpp targets/${target}.cpp)
  target_compile_definitions(fuzz_${target} PRIVATE LATHE_FUZZ_TARGET=try_${target})
  # A target's own branches are no guide to the parser's.
  target_compile_options(fuzz_${target} PRIVATE -fno-sanitize=fuzzer-no-link)
  target_link_libraries(fuzz_${target} PRIVATE fuzz_support lathe_${layer})
  target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
endforeach()

# The model only has to run, so these are built in the quickest way.
set_property(TARGET lathe_kernels PROPERTY SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/portable_only.cpp
                                           ${PROJECT_SOURCE_DIR}/src/device/cpu/kernels/portable/portable.cpp)
target_compile_options(lathe_kernels PRIVATE -O1 -fno-sanitize=all)
foreach(layer device parts models vision)
  target_compile_options(lathe_${layer} PRIVATE -O0 -fno-sanitize=fuzzer-no-link)
endforeach()
target_compile_options(lathe_engine PRIVATE -O0)

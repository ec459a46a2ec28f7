find_package(benchmark REQUIRED)
find_package(GTest REQUIRED)

add_executable(matmul_bench matmul.cpp)
target_include_directories(matmul_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(matmul_bench PRIVATE lathe_kernels benchmark::benchmark)

add_executable(vision_bench vision.cpp)
target_link_libraries(vision_bench PRIVATE lathe_vision)

add_executable(grammar_bench grammar.cpp)
target_include_directories(grammar_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(grammar_bench PRIVATE lathe_text benchmark::benchmark)

add_executable(schema_answers answers.cpp)
target_include_directories(schema_answers PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(schema_answers PRIVATE lathe_text GTest::gtest)

add_executable(scaling_bench scaling.cpp)
target_compile_definitions(scaling_bench PRIVATE LATHE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(scaling_bench PRIVATE -O0)
target_link_libraries(scaling_bench PRIVATE lathe_text)

add_executable(cuda_bench cuda.cpp)
target_link_libraries(cuda_bench PRIVATE lathe_device)

cmake_minimum_required(VERSION 3.16)
project(chat LANGUAGES C)

find_package(lathe REQUIRED)
add_executable(chat chat.c)
target_link_libraries(chat PRIVATE lathe::lathe)

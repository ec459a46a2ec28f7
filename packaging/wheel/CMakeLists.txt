# Stands in for the project when make-wheel packs a build that is finished.
cmake_minimum_required(VERSION 3.25)
project(lathe_wheel LANGUAGES NONE)
install(DIRECTORY ${STAGED}/ DESTINATION . USE_SOURCE_PERMISSIONS COMPONENT wheel)

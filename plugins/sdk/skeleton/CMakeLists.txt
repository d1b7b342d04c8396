cmake_minimum_required(VERSION 3.16)
project(flowrun-@NAME@ LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# PATHS is the installation that wrote this file; -DCMAKE_PREFIX_PATH=... chooses another.
find_package(flowrun 1 REQUIRED PATHS [==[@PREFIX@]==])
flowrun_add_plugin(@NAME@ backend.cpp)

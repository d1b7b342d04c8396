cmake_minimum_required(VERSION 3.16)
project(flowrun-example-backends LANGUAGES C CXX)

find_package(flowrun 1 REQUIRED)
flowrun_add_plugin(buffers buffers.cpp)
flowrun_add_plugin(rpn rpn.c)

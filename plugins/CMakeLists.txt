foreach(folder IN ITEMS sdk eigen opencl)
  add_subdirectory(${folder})
endforeach()

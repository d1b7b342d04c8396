flowrun_add_folders(sdk eigen opencl)

/* An OpenCL driver that, like Intel's for CPUs, brings its own library of a name that flowrun has
 * loaded already, and finds symbols among the libraries that it has made global. Built with
 * OWN_LIBRARY, it is that library. Its platform is PoCL's. */
#include <dlfcn.h>
#include <stddef.h>

const char* only_in_the_drivers_tbb(void);

#ifdef OWN_LIBRARY
const char* only_in_the_drivers_tbb(void) { return "libpocl.so.2"; }
#else
void* clGetExtensionFunctionAddress(const char* name) {
  void* (*lookup)(const char*) = NULL;
  dlopen(only_in_the_drivers_tbb(), RTLD_NOW | RTLD_GLOBAL);
  *(void**)&lookup = dlsym(dlopen(NULL, RTLD_NOW), "clGetExtensionFunctionAddress");
  return lookup(name);
}
#endif

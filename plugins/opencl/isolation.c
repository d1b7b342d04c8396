/* The first library in the linker namespace of a driver that cannot share ours, so its symbols come
 * before all others there. See load_driver. The namespace has a C library of its own, which has to
 * share the process and its threads with flowrun's. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>

/* Outside its first namespace, glibc crashes on RTLD_GLOBAL, and dlopen(NULL) gives a program of
 * the wrong namespace. So this library stands for the program, and lists what was made global. */
enum { most_globals = 64 };
static void* _Atomic globals[most_globals];
static _Atomic int global_count;
static void* self;
static void* (*next_dlopen)(const char*, int);
static void* (*next_dlsym)(void*, const char*);

/* The last call of each must compile to a jump, since glibc searches on behalf of the library that
 * it returns to. */
__attribute__((optimize("O2"))) void* dlopen(const char* file, int mode) {
  if (file == NULL) return self;
  if ((mode & RTLD_GLOBAL) == 0) return next_dlopen(file, mode);
  void* library = next_dlopen(file, (mode & ~RTLD_GLOBAL) | RTLD_NODELETE);
  const int place = library != NULL ? global_count++ : most_globals;
  if (place < most_globals) globals[place] = library;
  return library;
}

__attribute__((optimize("O2"))) void* dlsym(void* library, const char* name) {
  for (int i = 0;
       (library == self || library == RTLD_DEFAULT) && i < most_globals && globals[i] != NULL;
       ++i) {
    void* address = next_dlsym(globals[i], name);
    if (address != NULL) return address;
  }
  return next_dlsym(library, name);
}

/* Both C libraries number thread-specific keys from 0, in one table. Those up to `last_key` are
 * flowrun's. */
void flowrun_isolation_start(void* own_handle, pthread_key_t last_key) {
  self = own_handle;
  *(void**)&next_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  *(void**)&next_dlopen = next_dlsym(RTLD_NEXT, "dlopen");
  for (pthread_key_t key = 0; pthread_key_create(&key, NULL) == 0 && key < last_key;) {
  }
  /* This copies the environment, whose array flowrun's next setenv may free. */
  setenv("FLOWRUN_ISOLATED_DRIVER", "1", 1);
}

/* A C library sets up the tables of <ctype.h> only for the threads that it has started itself. */
void flowrun_isolation_enter(void) { uselocale(LC_GLOBAL_LOCALE); }

/* Starts mgsim's own Python inside a program, and keeps the two from disturbing each other. */
#include <fenv.h>

extern void *__dso_handle;
int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);
static void mgsim_finish(void);

static __thread fenv_t programs_environment;
static __thread int depth;

/* A program may flush subnormal numbers or round otherwise, which would change what kernels compute. */
static void mgsim_enter(void) {
  if (depth++) return;
  fegetenv(&programs_environment);
  fesetenv(FE_DFL_ENV);
}

static void mgsim_leave(void) {
  if (!--depth) fesetenv(&programs_environment);
}

static void mgsim_finish_at_exit(void) { atexit(mgsim_finish); }

static void finish(void *unused) { mgsim_finish(); }

__attribute__((constructor)) static void start_python(void) {
  if (Py_IsInitialized()) return;
  const char *python = getenv("MGSIM_EXEC_PYTHON");
  if (!python) {
    fputs("error: this library is mgsim's, and works only under `mgsim exec`\n", stderr);
    _exit(2);
  }
  PyPreConfig early;
  PyPreConfig_InitIsolatedConfig(&early); /* leaves the locale, signals and C's streams to the program */
  early.utf8_mode = 1;
  PyConfig config;
  PyConfig_InitIsolatedConfig(&config);
  mgsim_enter();
  PyStatus status = Py_PreInitialize(&early);
  if (!PyStatus_Exception(status)) status = PyConfig_SetBytesString(&config, &config.executable, python);
  if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
  if (PyStatus_Exception(status)) Py_ExitStatusException(status);
  PyRun_SimpleString("import os, sys; sys.path[:] = os.environ['MGSIM_EXEC_PATH'].split(os.pathsep)");
  mgsim_leave();
  PyEval_SaveThread();
  /* This runs first in exit(), before destructors take LLVM and other libraries apart. */
  if (gettid() == getpid()) __cxa_thread_atexit_impl(finish, NULL, &__dso_handle);
}

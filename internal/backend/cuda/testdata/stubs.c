// Stands in for each of NVIDIA's libraries, in installation_test.go. Environment variables describe the card and the
// versions, and one that has a function's name is the status that it returns. The test adds the other functions.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }
#define STATUS setting(__func__, 0)

int cuDriverGetVersion(int *version) { return *version = setting("DRIVER", 13000), STATUS; }
int cuGetErrorString(int status, const char **text) { return *text = "a stub's error", 0; }
int cuDeviceGetCount(int *count) { return *count = 2, STATUS; }
int cuMemPoolCreate(long *pool) { return *pool = 1, setting("POOLS", 1) ? STATUS : 801; }
int cuMemAllocFromPoolAsync(long *at, long bytes, long pool) { return *at = 256, pool ? STATUS : 801; }
int cuMemFreeAsync() { return setting("POOLS", 1) ? STATUS : 801; }
int cuMemPoolTrimTo(long pool) { return pool ? STATUS : 801; }
int cuMemAlloc_v2(long *at) { return *at = 256, STATUS; }
int cuModuleGetFunction(long *function) { return *function = 1, STATUS; }
int cuDeviceGetAttribute(int *value, int attribute) {
  const int capability = setting("CAPABILITY", 90);
  *value = attribute == 75 ? capability / 10 : attribute == 76 ? capability % 10 : attribute == 115 && setting("POOLS", 1);
  return STATUS;
}

// NVRTC's "code" is its kind and the last option, which names the architecture.
static const int architectures[] = {70, 75, 80, 86, 90, 100, 120};
int nvrtcVersion(int *major, int *minor) { return *major = 13, *minor = 0, STATUS; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = sizeof architectures / sizeof(int), STATUS; }
int nvrtcGetSupportedArchs(int *all) { return memcpy(all, architectures, sizeof architectures), STATUS; }
int nvrtcCreateProgram(char **program) { return *program = calloc(1, 64), STATUS; }
int nvrtcGetCUBINSize(char *program, long *size) { return *size = strlen(program) + 7, STATUS; }
int nvrtcGetPTXSize(char *program, long *size) { return *size = strlen(program) + 5, STATUS; }
int nvrtcGetCUBIN(char *program, char *code) { return sprintf(code, "cubin %s", program), STATUS; }
int nvrtcGetPTX(char *program, char *code) { return sprintf(code, "PTX %s", program), STATUS; }

static void quit(int signal) { _exit(4); }

// Like the real one, its first call takes the process's SIGTERM.
int nvrtcCompileProgram(char *program, int count, const char **options) {
  static int calls;
  if (__atomic_fetch_add(&calls, 1, __ATOMIC_SEQ_CST) == 0) signal(SIGTERM, quit);
  usleep(setting("COMPILE_MICROS", 0));
  return strcpy(program, strchr(options[count - 1], '=') + 1), STATUS;
}

const char *cublasLtGetStatusString() { return "a stub's error"; }
long cublasLtGetCudartVersion() { return setting("CUBLAS_CUDA", 13000); }
int cublasLtMatmulAlgoCapGetAttribute(void *algorithm, int attribute, int *able) { return *able = setting("ADDS_APART", 1), STATUS; }
int cublasLtMatmulAlgoGetHeuristic(long handle, long product, long a, long b, long c, long d, long preference, int wanted,
                                   void *results, int *count) {
  return *count = setting("ALGORITHMS", 1), STATUS;
}

const char *cudnnGetErrorString() { return "a stub's error"; }
long cudnnGetVersion() { return setting("CUDNN", 91900); }
long cudnnGetCudartVersion() { return setting("CUDNN_CUDA", 13000); }

// Like the real one, it ends the process if the loader cannot find what it needs.
int cudnnCreate() {
  char cublas[32];
  sprintf(cublas, "libcublasLt.so.%ld", cudnnGetCudartVersion() / 1000);
  if (!dlopen("libcudnn_graph.so.9", RTLD_NOW) || !dlopen("libcudnn_cnn.so.9", RTLD_NOW) || !dlopen(cublas, RTLD_NOW)) abort();
  return STATUS;
}

// NCCL's "last error" is what it would have read from the environment.
const char *ncclGetErrorString() { return "a stub's error"; }
const char *ncclGetLastError() {
  static char text[128];
  return sprintf(text, "at %s on %s", getenv("NCCL_COMM_ID"), getenv("NCCL_SOCKET_IFNAME")), text;
}
int ncclCommInitRankScalable() { return usleep(setting("JOIN_MICROS", 0)), STATUS; }
int ncclCommGetAsyncError(long communicator, int *status) { return *status = setting("BROKEN", 0), STATUS; }
int cuStreamSynchronize() { return usleep(setting("WAIT_MICROS", 0)), STATUS; }

// gocuda puts this header before the toolkit's, so that gorgonia.org/cu v0.9.6 builds and works unmodified.
#pragma once
#include_next <cuda.h>
#include <stdio.h>

// Gorgonia makes a context for each machine. Here they all get the device's primary context, which cuBLAS, cuDNN and
// the gorgems kernels use too. So device memory is valid in every machine, and a machine starts quickly.
static inline CUresult gorgems_ctx_create(CUcontext *ctx, unsigned flags, CUdevice device) {
  (void)flags;
  CUresult status = cuDevicePrimaryCtxRetain(ctx, device);
  return status ? status : cuCtxSetCurrent(*ctx);
}

// The shared context lasts as long as the process.
static inline CUresult gorgems_ctx_destroy(CUcontext ctx) {
  (void)ctx;
  return CUDA_SUCCESS;
}

// Gorgonia sets up and closes a machine on a goroutine that is not locked to a thread, so a call can land on a thread
// with no context. It then panics with InvalidContext, or leaks its arena. Such a thread gets GPU 0's context.
static inline void gorgems_ensure_ctx(void) {
  CUcontext ctx = 0;
  if (!cuCtxGetCurrent(&ctx) && !ctx) gorgems_ctx_create(&ctx, 0, 0);
}

// A call that may wait for the whole context must not overlap another machine's capture of a CUDA graph. A program that
// imports gorgems has these two functions: see internal/backend/cuda/capture_cuda.go.
__attribute__((weak)) void gorgemsHoldCaptures(void);
__attribute__((weak)) void gorgemsAllowCaptures(void);

#define GORGEMS_BETWEEN_CAPTURES(call)                \
  ({                                                  \
    if (gorgemsHoldCaptures) gorgemsHoldCaptures();   \
    __typeof__(call) status = call;                   \
    if (gorgemsAllowCaptures) gorgemsAllowCaptures(); \
    status;                                           \
  })

static inline CUresult gorgems_ctx_wait(void) { return GORGEMS_BETWEEN_CAPTURES(cuCtxSynchronize()); }

#define GORGEMS_IN_CTX(name, params, call) \
  static inline CUresult gorgems_##name params { return gorgems_ensure_ctx(), call; }

GORGEMS_IN_CTX(mem_info, (size_t *available, size_t *total), cuMemGetInfo(available, total))
GORGEMS_IN_CTX(mem_free, (CUdeviceptr p), GORGEMS_BETWEEN_CAPTURES(cuMemFree(p)))
GORGEMS_IN_CTX(module_function, (CUfunction *f, CUmodule module, const char *name), cuModuleGetFunction(f, module, name))
GORGEMS_IN_CTX(module_unload, (CUmodule module), module ? cuModuleUnload(module) : CUDA_SUCCESS)
// Gorgonia's arena is managed memory, which is slow and can hang a device that runs short of it.
GORGEMS_IN_CTX(mem_alloc, (CUdeviceptr *p, size_t size, unsigned flags), ((void)flags, cuMemAlloc(p, size)))

// A program that imports gorgems has this function, and a module that only stands for it: see internal/gorgonia/private/await.go.
__attribute__((weak)) void gorgemsAwaitEngine(void);

static inline CUresult gorgems_module_load(CUmodule *module, const void *image) {
  static const char mark[] = "// gorgems: await the engine";
  if (!gorgemsAwaitEngine || __builtin_strncmp((const char *)image, mark, sizeof mark - 1)) {
    return gorgems_ensure_ctx(), cuModuleLoadData(module, image);
  }
  gorgemsAwaitEngine();
  *module = 0;
  return CUDA_SUCCESS;
}

// A graph with no node of gorgems runs no Go code of ours, so the advice has to come from here. Only Gorgonia's own tape
// sends operands up through the queue in batch.c, and it does so before the first of its ops can fail.
static inline CUresult gorgems_upload(CUdeviceptr to, const void *from, size_t size) {
  static char advised;
  if (__builtin_strstr(__BASE_FILE__, "batch.c") && !__atomic_test_and_set(&advised, __ATOMIC_RELAXED)) {
    fputs("gorgems: call ops.Fuse(g) before G.NewTapeMachine. Without it most of Gorgonia's ops have no CUDA kernel, "
          "and reading a node's Value crashes.\n", stderr);
  }
  return cuMemcpyHtoD(to, from, size);
}

#undef cuCtxCreate
#undef cuCtxDestroy
#undef cuCtxSynchronize
#undef cuMemGetInfo
#undef cuMemFree
#undef cuMemcpyHtoD
#define cuCtxCreate gorgems_ctx_create
#define cuCtxDestroy gorgems_ctx_destroy
#define cuCtxSynchronize gorgems_ctx_wait
#define cuMemGetInfo gorgems_mem_info
#define cuMemFree gorgems_mem_free
#define cuMemcpyHtoD gorgems_upload
#define cuModuleLoadData gorgems_module_load
#define cuModuleGetFunction gorgems_module_function
#define cuModuleUnload gorgems_module_unload
#define cuMemAllocManaged gorgems_mem_alloc

#if CUDA_VERSION >= 13000
// CUDA 13 changed the arguments of these four.
static inline CUmemLocation gorgems_location(CUdevice device) {
  CUmemLocation location = {CU_MEM_LOCATION_TYPE_HOST};
  if (device >= 0) {
    location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    location.id = device;
  }
  return location;
}

GORGEMS_IN_CTX(mem_advise, (CUdeviceptr p, size_t size, CUmem_advise advice, CUdevice device),
               cuMemAdvise(p, size, advice, gorgems_location(device)))
GORGEMS_IN_CTX(mem_prefetch, (CUdeviceptr p, size_t size, CUdevice device, CUstream stream),
               cuMemPrefetchAsync(p, size, gorgems_location(device), 0, stream))
GORGEMS_IN_CTX(graph_add, (CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count),
               cuGraphAddDependencies(graph, from, to, 0, count))
GORGEMS_IN_CTX(graph_edges, (CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count),
               cuGraphGetEdges(graph, from, to, 0, count))

#undef cuMemAdvise
#undef cuMemPrefetchAsync
#undef cuGraphAddDependencies
#undef cuGraphGetEdges
#define cuMemAdvise gorgems_mem_advise
#define cuMemPrefetchAsync gorgems_mem_prefetch
#define cuGraphAddDependencies gorgems_graph_add
#define cuGraphGetEdges gorgems_graph_edges
#endif

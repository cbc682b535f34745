// gocuda puts this header before cuBLAS's. A machine makes its handle on a goroutine of its own, which takes long, and a
// Close meanwhile copies a locked mutex and hangs. So cudnn.h has NewTapeMachine itself make the handle beforehand. That
// leaves a race of microseconds, and only to a program that does not import gorgems: the others wait for that goroutine.
#pragma once
#include <cuda.h>
#include_next <cublas_v2.h>

// Weak symbols exist once in the program, however many files include this.
__attribute__((weak)) cublasHandle_t gorgems_spare_blas;

__attribute__((weak)) void gorgems_prepare_blas(void) {
  cublasHandle_t handle;
  if (cublasCreate(&handle)) return;  // the machine tries again, and gets the error
  cublasHandle_t unused = __atomic_exchange_n(&gorgems_spare_blas, handle, __ATOMIC_ACQ_REL);
  if (unused) cublasDestroy(unused);
}

static inline cublasStatus_t gorgems_blas_create(cublasHandle_t *handle) {
  *handle = __atomic_exchange_n(&gorgems_spare_blas, (cublasHandle_t)0, __ATOMIC_ACQ_REL);
  return *handle ? CUBLAS_STATUS_SUCCESS : cublasCreate(handle);
}

static inline cublasStatus_t gorgems_blas_destroy(cublasHandle_t handle) { return GORGEMS_BETWEEN_CAPTURES(cublasDestroy(handle)); }

#undef cublasCreate
#undef cublasDestroy
#define cublasCreate gorgems_blas_create
#define cublasDestroy gorgems_blas_destroy

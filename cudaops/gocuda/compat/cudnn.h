// gocuda puts this header before cuDNN's.
#pragma once
#include <cuda.h>
#include_next <cudnn.h>

// This is a machine's last call before it starts its goroutine. cublas_v2.h has the reason.
__attribute__((weak)) void gorgems_prepare_blas(void);

static inline cudnnStatus_t gorgems_dnn_create(cudnnHandle_t *handle) {
  return GORGEMS_BETWEEN_CAPTURES((gorgems_prepare_blas ? gorgems_prepare_blas() : (void)0, cudnnCreate(handle)));
}

static inline cudnnStatus_t gorgems_dnn_destroy(cudnnHandle_t handle) { return GORGEMS_BETWEEN_CAPTURES(cudnnDestroy(handle)); }

#define cudnnCreate gorgems_dnn_create
#define cudnnDestroy gorgems_dnn_destroy

// gorgonia.org/cu/dnn v0.9.6 names types and functions that cuDNN 9 removed. Gorgonia calls none of them, so here each
// function only reports that it is not supported.
#if CUDNN_MAJOR >= 9
typedef struct gorgems_algorithm *cudnnAlgorithmDescriptor_t;
typedef struct gorgems_performance *cudnnAlgorithmPerformance_t;
typedef struct gorgems_rnn_plan *cudnnPersistentRNNPlan_t;

typedef struct {
  union {
    cudnnConvolutionFwdAlgo_t convFwdAlgo;
    cudnnConvolutionBwdFilterAlgo_t convBwdFilterAlgo;
    cudnnConvolutionBwdDataAlgo_t convBwdDataAlgo;
    cudnnRNNAlgo_t RNNAlgo;
    cudnnCTCLossAlgo_t CTCLossAlgo;
  } algo;
} cudnnAlgorithm_t;

#define GORGEMS_REMOVED(name, ...) \
  static inline cudnnStatus_t name(__VA_ARGS__) { return CUDNN_STATUS_NOT_SUPPORTED; }

#define GORGEMS_LAYER_PARAMS                                                                            \
  cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int layer, cudnnTensorDescriptor_t input,             \
      cudnnFilterDescriptor_t filter, const void *weights, int id, cudnnFilterDescriptor_t part, void **out

GORGEMS_REMOVED(cudnnCreateAlgorithmDescriptor, cudnnAlgorithmDescriptor_t *desc)
GORGEMS_REMOVED(cudnnSetAlgorithmDescriptor, cudnnAlgorithmDescriptor_t desc, cudnnAlgorithm_t algorithm)
GORGEMS_REMOVED(cudnnDestroyAlgorithmDescriptor, cudnnAlgorithmDescriptor_t desc)
GORGEMS_REMOVED(cudnnCreateAlgorithmPerformance, cudnnAlgorithmPerformance_t *perf, int count)
GORGEMS_REMOVED(cudnnSetAlgorithmPerformance, cudnnAlgorithmPerformance_t perf, cudnnAlgorithmDescriptor_t desc,
                cudnnStatus_t status, float time, size_t memory)
GORGEMS_REMOVED(cudnnDestroyAlgorithmPerformance, cudnnAlgorithmPerformance_t *perf, int count)
GORGEMS_REMOVED(cudnnCreatePersistentRNNPlan, cudnnRNNDescriptor_t rnn, int batch, cudnnDataType_t type,
                cudnnPersistentRNNPlan_t *plan)
GORGEMS_REMOVED(cudnnSetPersistentRNNPlan, cudnnRNNDescriptor_t rnn, cudnnPersistentRNNPlan_t plan)
GORGEMS_REMOVED(cudnnDestroyPersistentRNNPlan, cudnnPersistentRNNPlan_t plan)
GORGEMS_REMOVED(cudnnSetRNNMatrixMathType, cudnnRNNDescriptor_t rnn, cudnnMathType_t math)
GORGEMS_REMOVED(cudnnGetRNNLinLayerMatrixParams, GORGEMS_LAYER_PARAMS)
GORGEMS_REMOVED(cudnnGetRNNLinLayerBiasParams, GORGEMS_LAYER_PARAMS)
#endif

// Package cuda is the driver of an NVIDIA GPU. It loads NVIDIA's libraries at run time, without cgo: the driver and
// NVRTC when a card is opened, and cuBLAS when a schedule first has a product.
//
// Importing it makes a binary dynamically linked, so in an ordinary build only package cudaops may lead to it.
package cuda

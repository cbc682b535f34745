package cuda

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
)

// libcudnn.so is only a front. It loads the other parts when they are first called, as they do cuBLAS and NVRTC, and ends
// the process if one is missing. So all are loaded here first. Its name is the same for CUDA 12 and 13.

var cudnnVersions = []int{9, 8}

// cudnnParts has those of each version that convolutions need. The first needs no other.
var cudnnParts = map[string][]string{
	".9": {"graph", "ops", "cnn", "heuristic", "engines_precompiled", "engines_runtime_compiled"},
	".8": {"ops_infer", "ops_train", "cnn_infer", "cnn_train"},
}

// From cuDNN 9.11 on, a card needs compute capability 7.5.
const cudnnForNewerCards, oldestNewerCard = 91100, 75

type cudnnVersionAPI struct {
	Version     function `c:"cudnnGetVersion"`
	CUDAVersion function `c:"cudnnGetCudartVersion"`
}

// findCuDNN returns nil if there is none that works. It says so if there is one that does not.
func (d *driver) findCuDNN() *cudnnAPI {
	if cudnnLibrary.find(cudnnVersions) != nil {
		return nil
	}
	var stuck string
	api, err := load(cudnnLibrary, cudnnVersions, func(path string) (*cudnnAPI, error) {
		first := cudnnPart(path, cudnnParts[filepath.Ext(path)][0])
		if filepath.Base(first) == stuck {
			return nil, fmt.Errorf("%s would use a part of an earlier one that could not be unloaded", path)
		}
		api, err := d.openCuDNN(path)
		if err != nil && isLoaded(filepath.Base(first)) {
			stuck = filepath.Base(first)
		}
		return api, err
	})
	if err != nil {
		slog.Warn("gorgems: convolutions run without cuDNN, which is slower", "cause", err)
	}
	return api
}

func cudnnPart(front, part string) string {
	dir, _ := filepath.Split(front)
	return fmt.Sprintf("%slibcudnn_%s.so%s", dir, part, filepath.Ext(front))
}

// openCuDNN unloads the parts again if it fails.
func (d *driver) openCuDNN(front string) (api *cudnnAPI, err error) {
	for i, name := range cudnnParts[filepath.Ext(front)] {
		part, failure := dlopen(cudnnPart(front, name))
		if failure != nil {
			return nil, failure
		}
		defer func() {
			if err != nil {
				dlclose(part)
			}
		}()
		if i > 0 {
			continue
		}
		if err := d.suitsCuDNN(part); err != nil {
			return nil, fmt.Errorf("%s: %w", front, err)
		}
	}
	return bind[cudnnAPI](front)
}

// suitsCuDNN checks a cuDNN's first part against the card, and loads the libraries of the CUDA that it was built for.
func (d *driver) suitsCuDNN(part uintptr) error {
	api, err := bindLoaded[cudnnVersionAPI](part)
	if err != nil {
		return err
	}
	version, major := int(api.Version.call()), int(api.CUDAVersion.call())/1000
	switch {
	case version >= cudnnForNewerCards && d.capability < oldestNewerCard:
		return fmt.Errorf("version %d no longer runs on compute capability %.1f", version, float64(d.capability)/10)
	case !slices.Contains(d.majors, major):
		return fmt.Errorf("it is for CUDA %d, but the driver and the card need one of %v", major, d.majors)
	}
	needs := []library{cublasLibrary}
	if version < 90000 {
		needs = append(needs, oldCublasLibrary)
	}
	for _, l := range needs {
		if _, err := load(l, []int{major}, bind[struct{}]); err != nil {
			return err
		}
	}
	_, err = loadCompiler([]int{major}, d.capability)
	return err
}

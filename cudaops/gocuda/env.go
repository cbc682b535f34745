package main

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	//go:embed compat/cuda.h
	cudaHeader string
	//go:embed compat/cublas_v2.h
	cublasHeader string
	//go:embed compat/cudnn.h
	cudnnHeader string
)

// cgoEnv returns the settings that the go tool needs, as NAME=value.
func cgoEnv(h host) ([]string, error) {
	toolkit, err := h.toolkit()
	if err != nil {
		return nil, err
	}
	cudnn, err := h.cuDNN(toolkit)
	if err != nil {
		return nil, err
	}
	if _, err := h.compiler(); err != nil {
		return nil, err
	}
	compat, err := writeHeaders(toolkit.version + " " + cudnn.version)
	if err != nil {
		return nil, fmt.Errorf("writing the compatibility headers: %w", err)
	}
	// The compiler gets CGO_CPPFLAGS first, so only there do our headers come before any toolkit that the user names.
	cppflags := []string{"-Wno-deprecated-declarations"}
	for _, dir := range slices.Concat([]string{compat}, toolkit.include, cudnn.include) {
		cppflags = append(cppflags, quote("-I"+dir))
	}
	// The libraries' own needs, the driver's among them, are met where the program runs.
	ldflags := []string{"-Wl,--allow-shlib-undefined"}
	for _, dir := range slices.Concat(toolkit.libs, cudnn.libs) {
		if ldflags = append(ldflags, quote("-L"+dir)); filepath.Base(dir) != "stubs" {
			ldflags = append(ldflags, quote("-Wl,-rpath,"+dir))
		}
	}
	setting := func(name string, flags []string) string {
		ours := strings.Join(flags, " ")
		theirs := strings.TrimPrefix(h.getenv(name), ours) // after eval "$(gocuda env)" they are there already
		return strings.TrimSpace(name + "=" + ours + " " + strings.TrimSpace(theirs))
	}
	return []string{"CGO_ENABLED=1", setting("CGO_CPPFLAGS", cppflags), setting("CGO_LDFLAGS", ldflags)}, nil
}

// quote protects a flag from the go tool's splitting at spaces.
func quote(flag string) string {
	if strings.ContainsAny(flag, " \t") {
		return `"` + flag + `"`
	}
	return flag
}

// writeHeaders puts the headers in a folder named by their content and the libraries' versions. Go's build cache
// does not see a header outside the package change, but it does see the flag that names the folder.
func writeHeaders(versions string) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	id := sha256.Sum256([]byte(versions + cudaHeader + cublasHeader + cudnnHeader))
	dir := filepath.Join(base, "gorgems", fmt.Sprintf("compat-%x", id[:8]))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	for name, text := range map[string]string{"cuda.h": cudaHeader, "cublas_v2.h": cublasHeader, "cudnn.h": cudnnHeader} {
		path := filepath.Join(dir, name)
		if old, err := os.ReadFile(path); err == nil && string(old) == text {
			continue
		}
		partial := fmt.Sprintf("%s.%d", path, os.Getpid()) // another gocuda may be reading
		if err := errors.Join(os.WriteFile(partial, []byte(text), 0o600), os.Rename(partial, path)); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// Package cache keeps compiled kernels on disk, so that a second start compiles nothing.
//
// An entry is a file named by the SHA-256 of its key. It holds the SHA-256 of that name and the content, then the
// content. The cache is only ever a short cut: whatever goes wrong with it, the content is built again.
package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"
)

// mostBytes bounds a folder's entries.
const mostBytes = 256 << 20

// Cache is a folder of entries. The empty Cache stores nothing.
type Cache string

// Open returns the cache that GORGEMS_CACHE names: a folder, "off", or by default one in the user's cache folder.
// Kernels are code that will run, so a folder that another user could write to is not used.
func Open() Cache {
	dir := os.Getenv("GORGEMS_CACHE")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return ""
		}
		dir = filepath.Join(base, "gorgems", "kernels")
	}
	if dir == "off" || os.MkdirAll(dir, 0o700) != nil {
		return ""
	}
	if info, err := os.Stat(dir); err != nil || !private(info) {
		return ""
	}
	return Cache(dir)
}

// Get returns the content stored under key, and first builds and stores it if it is missing or damaged.
func (c Cache) Get(key string, build func() ([]byte, error)) ([]byte, error) {
	if c == "" {
		return build()
	}
	id := sha256.Sum256([]byte(key))
	path := filepath.Join(string(c), hex.EncodeToString(id[:]))
	seal := func(content []byte) []byte {
		sum := sha256.Sum256(append(id[:], content...))
		return append(sum[:], content...)
	}
	if entry, err := os.ReadFile(path); err == nil && len(entry) > sha256.Size {
		if content := entry[sha256.Size:]; bytes.Equal(seal(content), entry) {
			_ = os.Chtimes(path, time.Time{}, time.Now()) // so that it goes last
			return content, nil
		}
	}
	content, err := build()
	if err == nil {
		c.store(path, seal(content))
		c.trim(mostBytes)
	}
	return content, err
}

// store renames a finished file into place, so that no reader sees part of one.
func (c Cache) store(path string, entry []byte) {
	f, err := os.CreateTemp(string(c), "partial-*")
	if err != nil {
		return
	}
	_, err = f.Write(entry)
	if errors.Join(err, f.Close()) != nil || os.Rename(f.Name(), path) != nil {
		_ = os.Remove(f.Name())
	}
}

// ours matches the files that a Cache makes. The user may have named a folder that holds others.
var ours = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([0-9a-f]{64}|partial-\d+)$`) })

// trim keeps the entries that were used last, as far as they fit in so many bytes.
func (c Cache) trim(room int64) {
	entries, _ := os.ReadDir(string(c))
	var files []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && ours().MatchString(entry.Name()) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, f := range files {
		if room -= f.Size(); room < 0 {
			_ = os.Remove(filepath.Join(string(c), f.Name()))
		}
	}
}

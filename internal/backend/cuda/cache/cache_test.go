package cache

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"
)

// builds gets an entry from a newly opened cache, and reports whether it had to be built.
func builds(t *testing.T, key string) (built bool) {
	t.Helper()
	got, err := Open().Get(key, func() ([]byte, error) {
		built = true
		return []byte("code for " + key), nil
	})
	if err != nil || string(got) != "code for "+key {
		t.Errorf("got %q, %v", got, err)
	}
	return built
}

func fresh(t *testing.T) (dir string) {
	dir = filepath.Join(t.TempDir(), "cache")
	t.Setenv("GORGEMS_CACHE", dir)
	return dir
}

func TestASecondStartBuildsNothing(t *testing.T) {
	fresh(t)
	if !builds(t, "a") || builds(t, "a") || !builds(t, "b") {
		t.Error("each key must be built exactly once")
	}
}

func TestADamagedEntryIsRebuilt(t *testing.T) {
	dir := fresh(t)
	builds(t, "a")
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	good, _ := os.ReadFile(paths[0])
	for _, bad := range [][]byte{nil, good[:10], good[:len(good)-1], append(good[:len(good)-1:len(good)-1], '!')} {
		if err := os.WriteFile(paths[0], bad, 0o600); err != nil || !builds(t, "a") || builds(t, "a") {
			t.Errorf("entry %q was not rebuilt once (%v)", bad, err)
		}
	}
}

func TestAFailureIsNotStored(t *testing.T) {
	fresh(t)
	if _, err := Open().Get("a", func() ([]byte, error) { return nil, os.ErrInvalid }); !errors.Is(err, os.ErrInvalid) || !builds(t, "a") {
		t.Errorf("got %v", err)
	}
}

func TestWritersAtOnceLeaveOneEntry(t *testing.T) {
	dir := fresh(t)
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() { builds(t, "a") })
	}
	wg.Wait()
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the cache holds %v", entries)
	}
}

func TestOffAndUnusableFolders(t *testing.T) {
	for _, setting := range []string{"off", filepath.Join(os.Args[0], "under a file")} {
		t.Setenv("GORGEMS_CACHE", setting)
		if builds(t, "a"); !builds(t, "a") {
			t.Errorf("%s stored an entry", setting)
		}
	}
}

func TestTheCacheIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("skipped: Windows has no permission bits")
	}
	dir := fresh(t)
	builds(t, "a")
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range append(paths, dir) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others (%v)", path, err)
		}
	}
	if err := os.Chmod(dir, 0o777); err != nil || !builds(t, "a") {
		t.Errorf("a folder that others can write to was used (%v)", err)
	}
}

func TestTheEntriesThatWereUsedLastStay(t *testing.T) {
	dir := fresh(t)
	builds(t, "a")
	builds(t, "b")
	builds(t, "c")
	foreign := filepath.Join(dir, "notes.txt")
	err := os.WriteFile(foreign, make([]byte, 1000), 0o600)
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range paths {
		err = errors.Join(err, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	builds(t, "b")
	Open().trim(60) // one entry
	if _, gone := os.Stat(foreign); err != nil || gone != nil || builds(t, "b") || !builds(t, "a") || !builds(t, "c") {
		t.Errorf("only b and the other file must stay (%v, %v)", err, gone)
	}
}

func TestAnEntryThatCannotBeWrittenCostsOnlyABuild(t *testing.T) {
	dir := fresh(t)
	builds(t, "a")
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	// The folder in the entry's place stops even a user whom permissions do not.
	if err := errors.Join(os.Remove(paths[0]), os.MkdirAll(filepath.Join(paths[0], "full"), 0o700), os.Chmod(dir, 0o500)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Chmod(dir, 0o700) })
	for range 2 {
		if built := builds(t, "a"); !built {
			t.Error("nothing can have been stored")
		}
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
}

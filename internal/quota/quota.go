// Package quota reads the limits that Linux's control groups put on the process, as in a container. Go's runtime shows
// neither: it rounds a quota of CPUs up, and to at least 2.
package quota

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
)

// CPUs returns how many threads can be busy all the time without being throttled, and at least 1.
var CPUs = sync.OnceValue(func() int { return cpus(os.DirFS("/")) })

// Memory returns the most bytes of RAM that the process can have.
var Memory = sync.OnceValue(func() int64 { return memory(os.DirFS("/")) })

func cpus(root fs.FS) int {
	least := int64(math.MaxInt32)
	for _, dir := range groups(root, "cpu") {
		var quota, period int64
		text := read(root, dir, "cpu.max") + read(root, dir, "cpu.cfs_quota_us") + read(root, dir, "cpu.cfs_period_us")
		if _, err := fmt.Sscan(text, &quota, &period); err == nil && quota > 0 && period > 0 {
			least = min(least, quota/period)
		}
	}
	return int(max(least, 1))
}

func memory(root fs.FS) int64 {
	least := int64(math.MaxInt64)
	for _, dir := range groups(root, "memory") {
		var limit int64
		if _, err := fmt.Sscan(read(root, dir, "memory.max")+read(root, dir, "memory.limit_in_bytes"), &limit); err == nil {
			least = min(least, limit)
		}
	}
	return least
}

// groups returns the folders of the process's group for a controller and of those above it, in both versions of the
// interface. A container sees its own group at the top.
func groups(root fs.FS, controller string) (dirs []string) {
	for line := range strings.Lines(read(root, "proc/self", "cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), controller) {
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			if dirs = append(dirs, path.Join("sys/fs/cgroup", fields[1], group)); group == "/" {
				break
			}
		}
	}
	return dirs
}

// read gives no text for a file that is not there, which means that there is no such limit.
func read(root fs.FS, dir, name string) string {
	text, _ := fs.ReadFile(root, path.Join(dir, name))
	return string(text)
}
